find_package(OpenSSL REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(daemon REQUIRED IMPORTED_TARGET libsystemd tomlplusplus yaml-cpp libxcrypt
  libevent libevent_openssl)

# sources/kernel is built with the BPF programs, in probes/.
file(GLOB sources CONFIGURE_DEPENDS sources/*.cc)
add_library(cowbell_agent_sources STATIC ${sources})
target_link_libraries(cowbell_agent_sources PUBLIC cowbell_common PRIVATE PkgConfig::hiredis OpenSSL::SSL)
cowbell_library(cowbell_agent_model model cowbell_agent_sources)
cowbell_library(cowbell_agent_watch watch cowbell_agent_model cowbell_agent_kernel)
cowbell_library(cowbell_agent_tuner tuner cowbell_agent_model)
cowbell_library(cowbell_agent_outputs outputs cowbell_agent_model)

file(GLOB sources CONFIGURE_DEPENDS daemon/*.cc)
list(FILTER sources EXCLUDE REGEX /main[.]cc$)
add_library(cowbell_agent_daemon STATIC ${sources})
target_link_libraries(cowbell_agent_daemon PUBLIC
  cowbell_agent_watch cowbell_agent_tuner cowbell_agent_outputs PkgConfig::daemon OpenSSL::SSL)
add_executable(cowbell-agent daemon/main.cc)
target_link_libraries(cowbell-agent PRIVATE cowbell_agent_daemon)

# daemon/page.cc embeds the files that page_files.inc lists.
file(GLOB page CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set_source_files_properties(daemon/page.cc PROPERTIES
  OBJECT_DEPENDS "${page}"
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated
  COMPILE_DEFINITIONS "COWBELL_PAGE_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/page\"")
list(TRANSFORM page REPLACE ".*/(.*)[.](.*)" "COWBELL_PAGE_FILE(cowbell_page_\\1_\\2, \"\\1.\\2\")\n")
string(JOIN "" page ${page})
file(CONFIGURE OUTPUT generated/page_files.inc CONTENT "${page}")

# cli/subcommands/NAME.cc defines NAME_subcommand(). cli/main.cc includes this list of them.
file(GLOB subcommands CONFIGURE_DEPENDS cli/subcommands/*.cc)
list(TRANSFORM subcommands REPLACE ".*/(.*)[.]cc" "COWBELL_SUBCOMMAND(\\1_subcommand)\n")
string(JOIN "" subcommands ${subcommands})
file(CONFIGURE OUTPUT generated/subcommands.inc CONTENT "${subcommands}")

find_package(CURL REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(cowbell ${sources})
target_include_directories(cowbell PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(cowbell PRIVATE cowbell_agent_daemon cowbell_config CURL::libcurl)
target_link_options(cowbell PRIVATE LINKER:--as-needed)

add_subdirectory(profile)
