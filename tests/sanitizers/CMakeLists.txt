add_executable(faulty EXCLUDE_FROM_ALL faulty.cc)
target_link_libraries(faulty PRIVATE Threads::Threads)
set_target_properties(faulty PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
