file(GLOB sources CONFIGURE_DEPENDS generator/*.cc)
add_executable(cowbell-load ${sources})
# It must outrun the server that it measures, whatever the build type.
target_compile_options(cowbell-load PRIVATE -O2)
set_target_properties(cowbell-load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
