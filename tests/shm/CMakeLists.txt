add_library(weft_shm_rig STATIC manual_control.cpp station.cpp)
target_include_directories(weft_shm_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_shm_rig PUBLIC weft_shm)
# Every test frame is made and compared here.
target_compile_options(weft_shm_rig PRIVATE -O1)

add_executable(weft-test-shm-link
  bad_peer_test.cpp frames_test.cpp hub_test.cpp loan_judge_test.cpp setup_test.cpp waiting_test.cpp)
target_link_libraries(weft-test-shm-link PRIVATE weft_shm_rig weft_test_support GTest::gtest_main)
set_target_properties(weft_shm_rig weft-test-shm-link PROPERTIES UNITY_BUILD ON)
weft_add_test(shm-link COMMAND weft-test-shm-link LABELS sanitize threads)

add_executable(weft-test-shm all_to_all_test.cpp denied_calls_test.cpp processes_test.cpp successor_test.cpp)
target_link_libraries(weft-test-shm PRIVATE weft_test_support GTest::gtest_main)
set_target_properties(weft-test-shm PROPERTIES UNITY_BUILD ON)
# Only root can play two users.
execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
set(excluded "AllToAll.*")
if(NOT user EQUAL 0)
  string(APPEND excluded ":AsRoot.*")
endif()
weft_add_test(shm-processes COMMAND weft-test-shm --gtest_filter=-${excluded} ENVIRONMENT FI_WEFT_LINKS=shm)
weft_add_test(core-successor COMMAND weft-test-shm --gtest_filter=Successor.* ENVIRONMENT FI_WEFT_LINKS=core)
weft_add_test(shm-all-to-all COMMAND weft-test-shm --gtest_filter=AllToAll.*
  ENVIRONMENT FI_WEFT_LINKS=shm WEFT_TEST_PROCESSES=100)
set_tests_properties(shm-all-to-all PROPERTIES RUN_SERIAL ON)

add_executable(weft-test-shm-loans loans_test.cpp)
target_link_libraries(weft-test-shm-loans PRIVATE weft_test_support GTest::gtest_main)
set_target_properties(weft-test-shm-loans PROPERTIES ENABLE_EXPORTS ON)
weft_add_test(shm-loans COMMAND weft-test-shm-loans ENVIRONMENT FI_WEFT_LINKS=shm LABELS sanitize)
set(lending FI_WEFT_LINKS=shm FI_WEFT_DIRECT_COPY=always)
weft_add_test(shm-processes-lending COMMAND weft-test-shm --gtest_filter=-${excluded} ENVIRONMENT ${lending})
weft_add_conformance(conformance-shm-lending EXCLUDE "Huge*" ENVIRONMENT ${lending} LABELS threads)
# A loan needs both its processes on a processor.
set_tests_properties(shm-loans PROPERTIES RUN_SERIAL ON)

weft_fuzz_test(weft-fuzz-shm-ring SOURCES fuzz_rig.cpp fuzz_ring.cpp LIBRARIES weft_shm_rig)
weft_fuzz_test(weft-fuzz-shm-setup SOURCES fuzz_rig.cpp fuzz_setup.cpp LIBRARIES weft_shm_rig)
