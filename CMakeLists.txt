cmake_minimum_required(VERSION 3.25)
project(cowbell VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

option(COWBELL_SANITIZE "Build with ASan and UBSan, and build the fuzzers (needs clang)" OFF)

add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
if(COWBELL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
include(cmake/folders.cmake)

add_subdirectory(common)
add_subdirectory(server)
add_subdirectory(probes)
add_subdirectory(agent)
add_subdirectory(packaging)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
