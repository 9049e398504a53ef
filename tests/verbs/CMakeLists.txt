# A test double of libibverbs. Preload it, or name it first among a program's libraries.
add_library(weft_fake_verbs SHARED fake/devices.cpp fake/fabric.cpp fake/queues.cpp fake/world.cpp)
target_include_directories(weft_fake_verbs PUBLIC fake)
target_link_libraries(weft_fake_verbs PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Every byte of every test passes through it.
target_compile_options(weft_fake_verbs PRIVATE -O1)
set_target_properties(weft_fake_verbs PROPERTIES UNITY_BUILD ON)

add_library(weft_verbs_rig STATIC station.cpp ../shm/manual_control.cpp)
target_include_directories(weft_verbs_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_verbs_rig PUBLIC weft_fake_verbs weft_verbs)

add_executable(weft-test-verbs-link
  double_test.cpp failure_test.cpp frames_test.cpp port_test.cpp provider_test.cpp resource_test.cpp setup_test.cpp
  transfer_test.cpp)
target_link_libraries(weft-test-verbs-link PRIVATE weft_verbs_rig weft_test_support GTest::gtest_main)
set_target_properties(weft_verbs_rig weft-test-verbs-link PROPERTIES UNITY_BUILD ON)
if(WEFT_SANITIZE MATCHES thread)
  set(cases "*Threads*")
elseif(WEFT_SANITIZE)
  set(cases "-*Thousand*") # they measure the C library's heap, or take long
else()
  set(cases "*")
endif()
weft_add_test(verbs-link COMMAND weft-test-verbs-link --gtest_filter=${cases} LABELS sanitize threads)

weft_fuzz_test(weft-fuzz-verbs-letters SOURCES fuzz_letters.cpp LIBRARIES weft_verbs_rig)

weft_add_conformance(conformance-verbs-double EXCLUDE "Processes*" "Huge*" LABELS sanitize threads
  ENVIRONMENT FI_WEFT_LINKS=verbs LD_PRELOAD=$<TARGET_FILE:weft_fake_verbs>)

if(WEFT_SANITIZE)
  return()
endif()

add_executable(weft-test-verbs-device device_test.cpp ../shm/successor_test.cpp)
target_link_libraries(weft-test-verbs-device PRIVATE weft_test_support GTest::gtest_main)

set(on_device ${CMAKE_CURRENT_SOURCE_DIR}/on-device)
# Small pieces show the splitting of large transfers, which the guest is too slow to move.
set(over_verbs FI_WEFT_LINKS=verbs FI_WEFT_MAX_TRANSFER=128K)
weft_add_test(verbs-device COMMAND ${on_device} $<TARGET_FILE:weft-test-verbs-device>
  ENVIRONMENT ${over_verbs} LABELS vm)
# Never on this host's own adapter: it reads Soft-RoCE's counters, and pulls the guest's cable.
add_executable(weft-test-softroce softroce_test.cpp)
target_link_libraries(weft-test-softroce PRIVATE weft_test_support GTest::gtest_main)
weft_add_test(verbs-softroce LABELS vm
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/softroce-run -2 -t 240 -e WEFT_TEST_CABLE=eth1 -e FI_WEFT_LINKS=verbs
    -e FI_PROVIDER=weft -e FI_PROVIDER_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY} $<TARGET_FILE:weft-test-softroce>)
# The usual limit on locked memory gives smaller pools, which each case spends less time in filling.
weft_add_conformance(conformance-verbs LAUNCHER ${on_device} prlimit --memlock=8388608: EXCLUDE "Huge*"
  ENVIRONMENT ${over_verbs} LABELS vm TIMEOUT 700)

set(workloads_ompi4 messages netpipe)
set(workloads_ompi5 messages windows netpipe)
set(workloads_mpich messages windows unchecked-lock)
foreach(mpi ompi4 ompi5 mpich)
  weft_add_mpi_test(mpi-${mpi}-verbs ${mpi} WORKLOADS ${workloads_${mpi}} LAUNCHER ${on_device}
    ENVIRONMENT FI_WEFT_LINKS=verbs LABELS vm TIMEOUT 700)
endforeach()
