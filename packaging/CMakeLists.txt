# What `cmake --install` installs, as one component for each Debian package that CPack makes.
# Nothing goes outside the prefix: systemd-sysusers and systemd-tmpfiles make the users and the
# folders, from the lists installed here.

set(systemd ${PROJECT_SOURCE_DIR}/systemd)
set(dashboards ${PROJECT_SOURCE_DIR}/dashboards)
set(COWBELL_MAINTAINER "The Cowbell project <packages@cowbell.example>" CACHE STRING
  "Who answers for the Debian packages, as NAME <ADDRESS>")
file(TIMESTAMP ${PROJECT_SOURCE_DIR}/CMakeLists.txt date "%a, %d %b %Y %H:%M:%S +0000" UTC)
configure_file(debian/changelog changelog @ONLY)

# Installs a file that names installed paths. The prefix is only known while installing.
function(install_filled component source destination)
  install(CODE "
    include([[${CMAKE_CURRENT_SOURCE_DIR}/install_helpers.cmake]])
    install_filled([[${source}]] [[${destination}]] ${ARGN})" COMPONENT ${component})
endfunction()

function(install_compressed component source destination)
  install(CODE "
    include([[${CMAKE_CURRENT_SOURCE_DIR}/install_helpers.cmake]])
    install_compressed([[${source}]] [[${destination}]])" COMPONENT ${component})
endfunction()

function(install_program component program)
  install(TARGETS ${program} DESTINATION bin COMPONENT ${component})
  install_compressed(${component} ${CMAKE_CURRENT_SOURCE_DIR}/man/${program}.1
    share/man/man1/${program}.1.gz)
endfunction()

# What Debian's policy asks of every package.
function(install_notices component)
  set(folder share/doc/cowbell-${component})
  install(FILES debian/copyright DESTINATION ${folder} COMPONENT ${component})
  install_compressed(${component} ${CMAKE_CURRENT_BINARY_DIR}/changelog ${folder}/changelog.gz)
endfunction()

function(install_service component configuration)
  set(name cowbell-${component})
  install_program(${component} ${name})
  install_notices(${component})
  install(FILES ${systemd}/${name}.sysusers
    DESTINATION lib/sysusers.d RENAME ${name}.conf COMPONENT ${component})
  install_filled(${component} ${systemd}/${name}.tmpfiles lib/tmpfiles.d/${name}.conf)
  install(FILES ${systemd}/${configuration}
    DESTINATION share/cowbell/defaults COMPONENT ${component})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/${name} COMPONENT ${component})
endfunction()

install_service(server server.conf)
install_filled(server ${systemd}/cowbell-server@.service lib/systemd/system/cowbell-server@.service)
install_filled(server ${systemd}/cowbell-server@.service lib/systemd/system/cowbell-server.service
  INSTANCE main)

install_service(agent agent.toml)
install_program(agent cowbell)
install(FILES completion/cowbell.bash
  DESTINATION share/bash-completion/completions RENAME cowbell COMPONENT agent)
install(FILES completion/_cowbell DESTINATION share/zsh/vendor-completions COMPONENT agent)
install(FILES completion/cowbell.fish DESTINATION share/fish/vendor_completions.d COMPONENT agent)
install_filled(agent ${systemd}/cowbell-agent.service lib/systemd/system/cowbell-agent.service)
install(FILES ${systemd}/collapse.conf DESTINATION share/cowbell/systemd COMPONENT agent)
install(DIRECTORY ${dashboards}/grafana DESTINATION share/cowbell COMPONENT agent)
install(FILES ${dashboards}/prometheus/rules.yml DESTINATION share/cowbell/prometheus COMPONENT agent)
install_filled(agent ${dashboards}/prometheus/prometheus.yml share/cowbell/prometheus/prometheus.yml)
foreach(kind dashboards datasources)
  install_filled(agent ${dashboards}/provisioning/${kind}/cowbell.yml
    share/cowbell/provisioning/${kind}/cowbell.yml)
endforeach()

if(TARGET cowbell-profile)
  install_program(profiler cowbell-profile)
  install_notices(profiler)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT ${COWBELL_MAINTAINER})
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR}/packages)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Moves each package's debug symbols to a NAME-dbgsym package.
set(CPACK_DEBIAN_DEBUGINFO_PACKAGE ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# Each description below opens with its own summary.
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "")

foreach(service SERVER AGENT)
  set(CPACK_DEBIAN_${service}_PACKAGE_DEPENDS
    "init-system-helpers (>= 1.64), systemd | systemd-sysusers, systemd | systemd-tmpfiles")
  foreach(script postinst prerm postrm)
    list(APPEND CPACK_DEBIAN_${service}_PACKAGE_CONTROL_EXTRA
      ${CMAKE_CURRENT_SOURCE_DIR}/debian/${script})
  endforeach()
endforeach()

set(CPACK_DEBIAN_SERVER_DESCRIPTION "Redis-compatible cache server
Speaks the protocol of Redis 7.0 and reads its configuration and data files.")
set(CPACK_DEBIAN_SERVER_PACKAGE_SUGGESTS "cowbell-agent, redis-tools")

set(CPACK_DEBIAN_AGENT_DESCRIPTION "eBPF profiler and tuner for Cowbell, Redis and Valkey
Measures what saves cost in the kernel and names the cause of each stall.
Includes the cowbell tool, Prometheus rules and Grafana dashboards.")
set(CPACK_DEBIAN_AGENT_PACKAGE_RECOMMENDS cowbell-profiler)
set(CPACK_DEBIAN_AGENT_PACKAGE_SUGGESTS prometheus)

set(CPACK_DEBIAN_PROFILER_DESCRIPTION "stack profiler for the Cowbell agent
Names the stacks of stalls and of copy-on-write faults. It is packaged apart
because its symbol library, BCC, depends on LLVM.")
set(CPACK_DEBIAN_PROFILER_PACKAGE_DEPENDS "cowbell-agent (= ${PROJECT_VERSION})")

include(CPack)
