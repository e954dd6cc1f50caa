find_package(GTest REQUIRED)
add_custom_target(unit_tests)

# Each kind of test, and each part of tests/unit, describes its own targets.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
