add_executable(probe-watcher watcher.cc)
target_link_libraries(probe-watcher PRIVATE cowbell_agent_kernel)

add_executable(probe-subject subject.cc)
target_link_libraries(probe-subject PRIVATE Threads::Threads)

set_target_properties(probe-watcher probe-subject PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
