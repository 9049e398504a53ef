add_library(weft_test_support STATIC bytes.cpp child.cpp fabric.cpp node.cpp surroundings.cpp)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(weft_test_support PUBLIC PkgConfig::FABRIC GTest::gtest Threads::Threads)
set_target_properties(weft_test_support PROPERTIES UNITY_BUILD ON)
# Gigabytes pass through this file.
set_source_files_properties(bytes.cpp PROPERTIES COMPILE_OPTIONS -O2)

# weft_add_test(NAME COMMAND word... [ENVIRONMENT VAR=value...] [LABELS label...] [TIMEOUT seconds])
# Registers a test that loads the plug-in of this build.
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;ENVIRONMENT;LABELS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  # A later assignment wins, so the caller can replace these.
  set(environment FI_PROVIDER=weft FI_PROVIDER_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY} WEFT_DEPS=${WEFT_DEPS})
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment};${arg_ENVIRONMENT}" LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT})
endfunction()

# weft_add_conformance(NAME [LAUNCHER word...] [EXCLUDE pattern...] [ENVIRONMENT ...] [LABELS ...] [TIMEOUT ...])
# Registers weft-conformance, run under LAUNCHER and without the cases that EXCLUDE matches. Sanitizer builds
# leave out Huge*, and the ThreadSanitizer build runs only Threads*.
function(weft_add_conformance name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LAUNCHER;EXCLUDE;ENVIRONMENT;LABELS;TIMEOUT")
  set(selected "*")
  if(WEFT_SANITIZE MATCHES thread)
    set(selected "Threads*")
  elseif(WEFT_SANITIZE)
    list(APPEND arg_EXCLUDE "Huge*")
  endif()
  list(JOIN arg_EXCLUDE ":" excluded)
  weft_add_test(${name}
    COMMAND ${arg_LAUNCHER} $<TARGET_FILE:weft-conformance> --gtest_filter=${selected}-${excluded}
    ENVIRONMENT ${arg_ENVIRONMENT} LABELS ${arg_LABELS} TIMEOUT ${arg_TIMEOUT})
endfunction()
