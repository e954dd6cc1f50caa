find_package(OpenSSL REQUIRED)
pkg_check_modules(formats REQUIRED IMPORTED_TARGET liblzf libisal)
# The C++ build of Lua raises errors as exceptions. The modules' .pc files would add the C build.
pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1-c++)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

cowbell_library(cowbell_base base fmt::fmt spdlog::spdlog Threads::Threads)
set_source_files_properties(base/version.cc PROPERTIES
  COMPILE_DEFINITIONS COWBELL_VERSION="${PROJECT_VERSION}")
cowbell_library(cowbell_memory memory cowbell_base)
cowbell_library(cowbell_table table cowbell_memory)
cowbell_library(cowbell_types types cowbell_table)
cowbell_library(cowbell_keyspace keyspace cowbell_types)
cowbell_library(cowbell_protocol protocol cowbell_memory)
cowbell_library(cowbell_persistence persistence cowbell_keyspace cowbell_protocol PkgConfig::formats)
cowbell_library(cowbell_replication replication cowbell_persistence)
cowbell_library(cowbell_config config cowbell_replication OpenSSL::Crypto)
cowbell_library(cowbell_scripting scripting cowbell_protocol lua5.1-cjson lua5.1-bitop
  PkgConfig::lua OpenSSL::Crypto)
cowbell_library(cowbell_commands commands cowbell_config cowbell_scripting)
cowbell_library(cowbell_net net cowbell_commands OpenSSL::SSL PkgConfig::systemd)

# commands/families/NAME.cc defines NAME_commands(). The command table includes this list of them.
file(GLOB families CONFIGURE_DEPENDS commands/families/*.cc)
list(TRANSFORM families REPLACE ".*/(.*)[.]cc" "COWBELL_FAMILY(\\1_commands)\n")
string(JOIN "" families ${families})
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${families}")
include_directories(${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(cowbell-server main.cc)
target_link_libraries(cowbell-server PRIVATE cowbell_net)
