# weft_fuzz_test(NAME SOURCES source... [LIBRARIES library...] [CORPUS directory...])
#
# With WEFT_FUZZ, adds the libFuzzer program NAME and a short seeded run of it as a test. Otherwise does
# nothing. The CORPUS directories are only read.
function(weft_fuzz_test name)
  if(NOT WEFT_FUZZ)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;CORPUS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)

  set(findings ${CMAKE_CURRENT_BINARY_DIR}/${name}.corpus)
  file(MAKE_DIRECTORY ${findings})
  list(TRANSFORM arg_CORPUS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]")
  add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=200000 -max_total_time=5 ${findings} ${arg_CORPUS})
  set_tests_properties(${name} PROPERTIES LABELS sanitize TIMEOUT 120)
endfunction()
