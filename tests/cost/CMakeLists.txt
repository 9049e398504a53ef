add_executable(weft-test-cost small_messages.cpp)
target_link_libraries(weft-test-cost PRIVATE weft_fake_verbs weft_test_support)

# The counts hold for the compiler and options of a release.
if(NOT WEFT_SANITIZE AND CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
    AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  weft_add_test(cost-verbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/count_instructions.py $<TARGET_FILE:weft-test-cost>
    ENVIRONMENT FI_WEFT_LINKS=verbs)
endif()
