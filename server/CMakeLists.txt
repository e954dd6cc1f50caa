find_package(OpenSSL REQUIRED)
pkg_check_modules(formats REQUIRED IMPORTED_TARGET liblzf libisal)
# The C++ build of Lua raises errors as exceptions. The modules' .pc files would add the C build.
pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1-c++)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

cowbell_library(cowbell_memory store/memory cowbell_common)
cowbell_library(cowbell_table store/table cowbell_memory)
cowbell_library(cowbell_types store/types cowbell_table)
cowbell_library(cowbell_keyspace store/keyspace cowbell_types)
cowbell_library(cowbell_formats formats cowbell_keyspace PkgConfig::formats)
cowbell_library(cowbell_config config cowbell_formats OpenSSL::Crypto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cc commands/*.cc features/*.cc app/engine.cc)
add_library(cowbell_engine STATIC ${sources})
target_link_libraries(cowbell_engine PUBLIC cowbell_config lua5.1-cjson lua5.1-bitop PkgConfig::lua)
cowbell_library(cowbell_net net cowbell_engine OpenSSL::SSL PkgConfig::systemd)

# commands/NAME.cc and NAME_commands.cc define NAME_commands(). The command table includes this list.
file(GLOB families CONFIGURE_DEPENDS commands/*.cc core/*_commands.cc features/*/*_commands.cc)
list(TRANSFORM families REPLACE "_commands[.]cc" ".cc")
list(TRANSFORM families REPLACE ".*/(.*)[.]cc" "COWBELL_FAMILY(\\1_commands)\n")
string(JOIN "" families ${families})
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${families}")
include_directories(${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(cowbell-server app/main.cc app/server.cc)
target_link_libraries(cowbell-server PRIVATE cowbell_net)
