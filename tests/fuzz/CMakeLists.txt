# libFuzzer needs clang. Other builds than the sanitizers' make a fuzzer only when it is named.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

# Builds NAME.cc. The server's files that match COVER are compiled again with coverage feedback,
# which the libraries lack; the rest comes from LINK. As a test it makes a short, seeded run.
function(cowbell_fuzzer name)
  cmake_parse_arguments(fuzzer "" "" "COVER;LINK" ${ARGN})
  list(TRANSFORM fuzzer_COVER PREPEND ${PROJECT_SOURCE_DIR}/server/)
  file(GLOB covered CONFIGURE_DEPENDS ${fuzzer_COVER})
  add_executable(${name} ${name}.cc ${covered})
  set(checks -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE ${checks} -O1)
  # In a unity build a library brings all its files, the covered ones too. The first copy wins.
  target_link_options(${name} PRIVATE ${checks} LINKER:--allow-multiple-definition)
  target_link_libraries(${name} PRIVATE ${fuzzer_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
  if(COWBELL_SANITIZE)
    add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=5000)
    add_dependencies(unit_tests ${name})
  else()
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

cowbell_fuzzer(request_fuzzer COVER protocol/*.cc base/text.cc base/numbers.cc LINK cowbell_protocol)
cowbell_fuzzer(config_fuzzer COVER config/config*.cc config/syntax.cc base/text.cc LINK cowbell_config)
