set(isolated ${CMAKE_CURRENT_SOURCE_DIR}/isolated)
set(libfabric2 LD_LIBRARY_PATH=${WEFT_DEPS}/ompi5/lib)
set(known_leaks LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp)

# In a directory of its own, so that only these tests load it.
add_library(strict-fi MODULE strict_provider.cpp)
target_link_libraries(strict-fi PRIVATE PkgConfig::FABRIC)
set_target_properties(strict-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(with_strict FI_PROVIDER_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}:$<TARGET_FILE_DIR:strict-fi>)

add_library(weft_core_rig STATIC site.cpp)
target_link_libraries(weft_core_rig PUBLIC weft_core weft_test_support)

add_executable(weft-test-core-link bad_peer_test.cpp choice_test.cpp frames_test.cpp reads_test.cpp)
target_link_libraries(weft-test-core-link PRIVATE weft_core_rig GTest::gtest_main)
set_target_properties(weft-test-core-link PROPERTIES UNITY_BUILD ON)
add_dependencies(weft-test-core-link strict-fi)

set(link_test ${isolated} $<TARGET_FILE:weft-test-core-link>)
weft_add_test(core-link COMMAND ${link_test} --gtest_filter=-ThreeInterfaces.*
  ENVIRONMENT ${with_strict} ${known_leaks} LABELS sanitize threads)
weft_add_test(core-link-libfabric2 COMMAND ${link_test} --gtest_filter=-ThreeInterfaces.*
  ENVIRONMENT ${with_strict} ${libfabric2})
weft_add_test(core-link-strict COMMAND ${link_test} --gtest_filter=-ThreeInterfaces.*:Choice.*:Tcp*
  ENVIRONMENT ${with_strict} FI_WEFT_CORE=strict)

function(add_core_conformance name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EXCLUDE;ENVIRONMENT;LABELS")
  weft_add_conformance(conformance-core-${name} LAUNCHER ${isolated} EXCLUDE ${arg_EXCLUDE}
    ENVIRONMENT FI_WEFT_LINKS=core ${arg_ENVIRONMENT} LABELS ${arg_LABELS})
endfunction()

# HugeClients cannot pass over tcp or net. For each connection that they accept, they keep a reference to the
# peer's address, and net also keeps an fi_info (xnet_process_connreq). The other Huge* cases take too long.
add_core_conformance(default EXCLUDE "Huge*" ENVIRONMENT ${known_leaks} LABELS sanitize threads)
add_core_conformance(libfabric2 EXCLUDE "Huge*" "Stall.*" "ProcessesTwoHosts.*" ENVIRONMENT ${libfabric2})
# These two are slow to open endpoints and to show deaths.
set(slow "Huge*" "Stall.*" "*WhereverALargeTransferIsCut" "ProcessesClients.*" "ProcessesTwoHosts.*"
  "Threads.*" "Processes.UnansweredSetUp*")
add_core_conformance(rxm EXCLUDE ${slow} "Processes.S*" "FlowControl.*" "*Model.*" ENVIRONMENT FI_WEFT_CORE=tcp)
add_core_conformance(strict EXCLUDE ${slow} ENVIRONMENT FI_WEFT_CORE=strict ${with_strict})

# ofi_rxm takes half a second to open an endpoint in the guest, so this is a sample. Without
# FI_UNIVERSE_SIZE its queue is larger than Soft-RoCE allows.
if(NOT WEFT_SANITIZE)
  weft_add_test(conformance-core-verbs LABELS vm
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/softroce-run -t 240 -e FI_UNIVERSE_SIZE=16
      -e FI_PROVIDER=weft -e FI_PROVIDER_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
      -e FI_WEFT_LINKS=core -e FI_WEFT_CORE=verbs $<TARGET_FILE:weft-conformance>
      --gtest_filter=Statistics.MessagesAre*:FirstContact.*:Rma.Fence*:Rma.Inject*)
endif()

foreach(mpi ompi4 ompi5 mpich)
  if(NOT WEFT_SANITIZE AND TARGET weft-mpi-test-${mpi})
    weft_add_test(mpi-${mpi}-two-hosts LABELS mpi
      COMMAND ${isolated} ${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.py ${mpi} $<TARGET_FILE:weft-mpi-test-${mpi}>)
    set_tests_properties(mpi-${mpi}-two-hosts PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()

weft_fuzz_test(weft-fuzz-core-messages SOURCES fuzz_messages.cpp LIBRARIES weft_core_rig)
if(WEFT_FUZZ)
  set_tests_properties(weft-fuzz-core-messages PROPERTIES ENVIRONMENT "FI_WEFT_IFACE=lo;${known_leaks}")
endif()
