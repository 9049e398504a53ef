set(isolated ${CMAKE_CURRENT_SOURCE_DIR}/isolated)
set(libfabric2 LD_LIBRARY_PATH=${WEFT_DEPS}/ompi5/lib)
set(known_leaks LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp)
set(known_leaks2 LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks-libfabric2.supp)

# In a directory of its own, so that only these tests load it.
add_library(strict-fi MODULE strict_provider.cpp)
target_link_libraries(strict-fi PRIVATE PkgConfig::FABRIC)
set_target_properties(strict-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(with_strict FI_PROVIDER_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}:$<TARGET_FILE_DIR:strict-fi>)

add_library(weft_core_rig STATIC site.cpp)
target_link_libraries(weft_core_rig PUBLIC weft_core weft_test_support)

add_executable(weft-test-core-link bad_peer_test.cpp bundles_test.cpp choice_test.cpp
  frames_test.cpp reads_test.cpp)
target_link_libraries(weft-test-core-link PRIVATE weft_core_rig GTest::gtest_main)
set_target_properties(weft-test-core-link PROPERTIES UNITY_BUILD ON)
add_dependencies(weft-test-core-link strict-fi)

set(link_test ${isolated} $<TARGET_FILE:weft-test-core-link>)
weft_add_test(core-link COMMAND ${link_test} --gtest_filter=-ThreeInterfaces.*
  ENVIRONMENT ${with_strict} ${known_leaks} LABELS sanitize threads)
weft_add_test(core-link-libfabric2 COMMAND ${link_test} --gtest_filter=-ThreeInterfaces.*
  ENVIRONMENT ${with_strict} ${libfabric2} ${known_leaks2} LABELS sanitize)
weft_add_test(core-link-strict COMMAND ${link_test} --gtest_filter=-ThreeInterfaces.*:Choice.*:Tcp*
  ENVIRONMENT ${with_strict} FI_WEFT_CORE=strict)

function(add_core_conformance name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EXCLUDE;ENVIRONMENT;LABELS")
  weft_add_conformance(conformance-core-${name} LAUNCHER ${isolated} EXCLUDE ${arg_EXCLUDE}
    ENVIRONMENT FI_WEFT_LINKS=core ${arg_ENVIRONMENT} LABELS ${arg_LABELS})
endfunction()

# The Huge* cases left out take too long. Leaks are looked for over libfabric 2, where fewer have to be excused.
set(too_huge "HugeTransfer.*" "Huge*Queues.*" "HugeFlood.*")
add_core_conformance(default EXCLUDE "HugeTransfer.*" "Huge*Queues.*" LABELS threads)
add_core_conformance(libfabric2 EXCLUDE ${too_huge} ENVIRONMENT ${libfabric2} ${known_leaks2} LABELS sanitize)
# These two are slow to open endpoints and to show deaths.
set(slow ${too_huge} "Stall.*" "*WhereverALargeTransferIsCut" "ProcessesClients.*" "ProcessesTwoHosts.*"
  "Threads.*" "Processes.UnansweredSetUp*")
add_core_conformance(rxm EXCLUDE ${slow} "Huge*" "Processes.S*" "FlowControl.*" "*Model.*" ENVIRONMENT FI_WEFT_CORE=tcp)
add_core_conformance(strict EXCLUDE ${slow} ENVIRONMENT FI_WEFT_CORE=strict ${with_strict})

if(NOT WEFT_SANITIZE)
  set(on_device ${PROJECT_SOURCE_DIR}/tests/verbs/on-device)
  # Without FI_UNIVERSE_SIZE, ofi_rxm's queue is larger than Soft-RoCE allows.
  set(over_verbs FI_WEFT_LINKS=core FI_WEFT_CORE=verbs FI_UNIVERSE_SIZE=16 WEFT_TEST_PATIENCE=90)

  add_executable(weft-test-core-verbs verbs_test.cpp)
  target_link_libraries(weft-test-core-verbs PRIVATE weft_test_support GTest::gtest_main)
  weft_add_test(core-verbs COMMAND ${on_device} env -u FI_PROVIDER $<TARGET_FILE:weft-test-core-verbs>
    ENVIRONMENT ${over_verbs} LABELS vm)

  # Left out are the cases that are slow in the guest, and those in which the link hardly matters.
  # docs/core.md has the command for all.
  weft_add_conformance(conformance-core-verbs LAUNCHER ${on_device}
    EXCLUDE "Huge*" "Processes.S*" "Processes.D*" "Processes.U*" "ProcessesC*" "ProcessesTwoHosts.*"
      "*Model.*" "Threads.Each*" "Threads.NoAtomic*" "Connection.Simultaneous*" "Stall.*" "*/Untagged"
      "Discovery.*" "AddressVector.*" "CompletionQueue.*" "Counter*" "Endpoint.*" "Matching.*" "Probing.*" "Regions.*"
    ENVIRONMENT ${over_verbs} LABELS vm TIMEOUT 700)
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
