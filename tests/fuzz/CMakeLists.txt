# libFuzzer needs clang. Other builds than the sanitizers' make a fuzzer only when it is named.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

# Builds NAME.cc. The server's files that match COVER are compiled again with coverage feedback,
# which the libraries lack; the rest comes from LINK. As a test it makes a short, seeded run, from
# the files in seeds/NAME if there are any.
function(cowbell_fuzzer name)
  cmake_parse_arguments(fuzzer "" "" "COVER;LINK" ${ARGN})
  list(TRANSFORM fuzzer_COVER PREPEND ${PROJECT_SOURCE_DIR}/)
  set(covered)
  foreach(pattern ${fuzzer_COVER})
    file(GLOB matches CONFIGURE_DEPENDS ${pattern})
    # A file that has moved would otherwise leave the fuzzer running blind.
    if(NOT matches)
      message(FATAL_ERROR "${name} covers ${pattern}, which matches no file")
    endif()
    list(APPEND covered ${matches})
  endforeach()
  add_executable(${name} ${name}.cc ${covered})
  set(checks -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE ${checks} -O1)
  # In a unity build a library brings all its files, the covered ones too. The first copy wins.
  target_link_options(${name} PRIVATE ${checks} LINKER:--allow-multiple-definition)
  target_link_libraries(${name} PRIVATE ${fuzzer_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
  if(COWBELL_SANITIZE)
    # libFuzzer adds what it finds to the first folder.
    set(found ${CMAKE_CURRENT_BINARY_DIR}/${name}_found)
    file(MAKE_DIRECTORY ${found})
    file(GLOB seeds seeds/${name})
    add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=5000 ${found} ${seeds})
    add_dependencies(unit_tests ${name})
  else()
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

cowbell_fuzzer(request_fuzzer COVER server/formats/resp/*.cc common/text.cc common/numbers.cc
  LINK cowbell_formats)
cowbell_fuzzer(config_fuzzer COVER server/config/config*.cc server/config/syntax.cc common/text.cc
  LINK cowbell_config)
cowbell_fuzzer(rdb_fuzzer COVER server/formats/io/*put.cc server/formats/rdb/*.cc
  server/store/types/*.cc LINK cowbell_formats)
cowbell_fuzzer(aof_fuzzer COVER server/formats/io/input.cc server/formats/aof/log_reader.cc
  server/formats/io/checksum.cc LINK cowbell_formats)
cowbell_fuzzer(manifest_fuzzer COVER server/formats/aof/manifest.cc common/text.cc
  LINK cowbell_formats)
