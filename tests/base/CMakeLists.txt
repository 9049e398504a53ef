add_executable(weft-test-base copy_test.cpp)
target_link_libraries(weft-test-base PRIVATE weft_framework GTest::gtest_main)
weft_add_test(base COMMAND weft-test-base LABELS sanitize)
