file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft-conformance ${sources})
target_link_libraries(weft-conformance PRIVATE weft_test_support GTest::gtest_main)
# GoogleTest's header costs more to compile than most of these files.
set_target_properties(weft-conformance PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
