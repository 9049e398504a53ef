# A sanitized plug-in is not one that users install.
if(WEFT_SANITIZE)
  return()
endif()

foreach(variable CMAKE_BUILD_TYPE CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_CXX_COMPILER_LAUNCHER WEFT_WERROR)
  list(APPEND options -D${variable}=${${variable}})
endforeach()
foreach(case kit packages clone)
  weft_add_test(package-${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${case} ${PROJECT_BINARY_DIR} ${options}
    LABELS package TIMEOUT 900)
endforeach()
