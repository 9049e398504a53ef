find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(weft_tool_samples INTERFACE)
target_compile_definitions(weft_tool_samples INTERFACE WEFT_TOOL_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(weft_tool_samples INTERFACE weft_fabric)

add_executable(weft-test-fabric diff_test.cpp formats_test.cpp)
target_link_libraries(weft-test-fabric PRIVATE weft_tool_samples GTest::gtest_main)
weft_add_test(tool-fabric COMMAND weft-test-fabric LABELS sanitize)

weft_fuzz_test(weft-fuzz-fabric SOURCES fuzz_fabric.cpp LIBRARIES weft_tool_samples CORPUS data)

# add_program_test(NAME PROGRAM SCRIPT [LABELS label...])
# The network namespace keeps simulators apart, and transfers on loopback.
function(add_program_test name program script)
  weft_add_test(${name}
    COMMAND ${PROJECT_SOURCE_DIR}/tests/core/isolated ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}
    ENVIRONMENT WEFT=$<TARGET_FILE:${program}> ${ARGN})
endfunction()

# The program as it is built on a host without InfiniBand's libraries.
add_executable(weft-without-discovery ${PROJECT_SOURCE_DIR}/tools/fabric/discovery_absent.cpp)
target_link_libraries(weft-without-discovery PRIVATE weft_commands)
add_program_test(tool-fabric-command weft-without-discovery fabric_command_test.py LABELS sanitize)

# Not under the sanitizers: fi_info could not load that plug-in, and libfabric 1.17's provider net can leak
# the fi_info of a connection request.
add_program_test(tool-info weft info_test.py)
add_program_test(tool-doctor weft doctor_test.py)

weft_add_test(tool-doctor-softroce
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/softroce-run -e FI_PROVIDER=weft
          -e FI_PROVIDER_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
          ${CMAKE_CURRENT_SOURCE_DIR}/doctor_softroce_test.sh $<TARGET_FILE:weft>
  LABELS vm)

# The simulator is reached through a preloaded library, which the sanitizers do not allow.
if(WEFT_DISCOVERY AND NOT WEFT_SANITIZE)
  add_program_test(tool-simulated-fabric weft simulated_fabric_test.py)
endif()
