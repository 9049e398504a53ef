add_library(weft_shm_rig STATIC manual_control.cpp station.cpp)
target_link_libraries(weft_shm_rig PUBLIC weft_shm)
# Every test frame is made and compared here.
target_compile_options(weft_shm_rig PRIVATE -O1)

add_executable(weft-test-shm-link bad_peer_test.cpp frames_test.cpp hub_test.cpp setup_test.cpp waiting_test.cpp)
target_link_libraries(weft-test-shm-link PRIVATE weft_shm_rig weft_test_support GTest::gtest_main)
set_target_properties(weft_shm_rig weft-test-shm-link PROPERTIES UNITY_BUILD ON)
weft_add_test(shm-link COMMAND weft-test-shm-link LABELS sanitize threads)

weft_fuzz_test(weft-fuzz-shm-ring SOURCES fuzz_ring.cpp LIBRARIES weft_shm_rig)
weft_fuzz_test(weft-fuzz-shm-setup SOURCES fuzz_setup.cpp LIBRARIES weft_shm_rig)
