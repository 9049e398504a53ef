# These files take longer to run than to optimise.
add_compile_options(-O1)

# Objects, so that what world.cpp defines takes the place of the libraries' own.
add_library(weft_sim_world OBJECT simulated_network.cpp world.cpp ../shm/manual_control.cpp)
target_link_libraries(weft_sim_world PUBLIC weft_test_support weft_framework)

add_executable(weft-test-sim
  checker.cpp heap.cpp memory_test.cpp simulation.cpp simulation_test.cpp traffic.cpp verbs_network.cpp)
target_link_libraries(weft-test-sim PRIVATE weft_fake_verbs weft_sim_world weft_verbs GTest::gtest_main)
weft_add_test(simulation COMMAND weft-test-sim LABELS sanitize)

weft_fuzz_test(weft-fuzz-frames SOURCES fuzz_frames.cpp LIBRARIES weft_sim_world)
weft_fuzz_test(weft-fuzz-addresses SOURCES fuzz_addresses.cpp verbs_network.cpp
  LIBRARIES weft_fake_verbs weft_sim_world weft_verbs)

add_executable(weft-soak soak.cpp)
target_link_libraries(weft-soak PRIVATE weft_test_support)
weft_add_test(soak-shm COMMAND weft-soak --minutes 0.05 --pause 0 ENVIRONMENT FI_WEFT_LINKS=shm LABELS sanitize)
