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

cowbell_library(cowbell_core core cowbell_config)
cowbell_library(cowbell_commands commands cowbell_core)

cowbell_library(cowbell_pubsub features/pubsub cowbell_core)
cowbell_library(cowbell_clients features/clients cowbell_pubsub)
cowbell_library(cowbell_acl features/acl cowbell_clients)
cowbell_library(cowbell_diagnostics features/diagnostics cowbell_core)
cowbell_library(cowbell_info features/info cowbell_core)
cowbell_library(cowbell_keystats features/keystats cowbell_core)
cowbell_library(cowbell_scripting features/scripting
  cowbell_core lua5.1-cjson lua5.1-bitop PkgConfig::lua)
cowbell_library(cowbell_persistence features/persistence cowbell_core)
cowbell_library(cowbell_replication features/replication cowbell_persistence)
cowbell_library(cowbell_migration features/migration cowbell_core)
cowbell_library(cowbell_admin features/admin cowbell_acl cowbell_scripting cowbell_replication)

cowbell_library(cowbell_net net cowbell_core OpenSSL::SSL PkgConfig::systemd)

# A whole server but for its sockets, which is what the unit tests run.
add_library(cowbell_engine STATIC app/engine.cc)
target_link_libraries(cowbell_engine PUBLIC cowbell_commands cowbell_admin cowbell_diagnostics
  cowbell_info cowbell_keystats cowbell_migration cowbell_replication)

add_executable(cowbell-server
  app/crash_report.cc app/main.cc app/placement.cc app/server.cc app/stop_signals.cc)
target_link_libraries(cowbell-server PRIVATE cowbell_engine cowbell_net)
# Dynamic symbols outlast stripping, so the agent can name the functions of a packaged server.
set_target_properties(cowbell-server PROPERTIES ENABLE_EXPORTS ON)
