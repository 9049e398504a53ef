add_executable(weft-match-test match_test.cpp)
target_link_libraries(weft-match-test PRIVATE weft_framework GTest::gtest_main rapidcheck)
weft_add_test(match COMMAND weft-match-test LABELS sanitize ENVIRONMENT "RC_PARAMS=seed=1 max_success=150")
