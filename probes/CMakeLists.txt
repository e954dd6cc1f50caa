find_program(BPF_CLANG clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)
pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf)

string(REPLACE x86_64 x86 bpf_architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 bpf_architecture ${bpf_architecture})

# Each NAME.bpf.c becomes skeletons/NAME.skel.h, which embeds the compiled object.
file(GLOB programs CONFIGURE_DEPENDS *.bpf.c)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/skeletons)
foreach(program ${programs})
  cmake_path(GET program STEM name)
  set(skeleton ${CMAKE_CURRENT_BINARY_DIR}/skeletons/${name}.skel.h)
  add_custom_command(
    OUTPUT ${skeleton}
    BYPRODUCTS ${name}.debug.o ${name}.bpf.o
    COMMAND ${BPF_CLANG} -target bpf -O2 -g -Wall -Werror -D__TARGET_ARCH_${bpf_architecture}
            -D__${CMAKE_SYSTEM_PROCESSOR}__
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -I${PROJECT_SOURCE_DIR}
            -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${program} -o ${name}.debug.o
    # Linking keeps the BTF and drops the DWARF.
    COMMAND ${BPFTOOL} gen object ${name}.bpf.o ${name}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${name}.bpf.o > ${skeleton}
    DEPENDS ${program} ${headers}
    COMMENT "Building BPF object ${name}")
  list(APPEND skeletons ${skeleton})
endforeach()
add_custom_target(cowbell_skeleton_headers DEPENDS ${skeletons})

add_library(cowbell_skeletons INTERFACE)
add_dependencies(cowbell_skeletons cowbell_skeleton_headers)
target_include_directories(cowbell_skeletons SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cowbell_skeletons INTERFACE PkgConfig::libbpf)

cowbell_library(cowbell_agent_kernel ${PROJECT_SOURCE_DIR}/agent/sources/kernel cowbell_common)
target_link_libraries(cowbell_agent_kernel PRIVATE cowbell_skeletons)
