pkg_check_modules(profiler REQUIRED IMPORTED_TARGET libbcc libdw)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(cowbell-profile ${sources})
target_link_libraries(cowbell-profile PRIVATE
  cowbell_agent_outputs cowbell_agent_kernel cowbell_skeletons PkgConfig::profiler)
