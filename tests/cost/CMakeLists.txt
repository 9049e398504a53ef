# The counts hold for the compiler and options of a release.
if(WEFT_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL "Release" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  return()
endif()

add_executable(weft-test-cost small_messages.cpp)
target_link_libraries(weft-test-cost PRIVATE weft_fake_verbs weft_test_support)
weft_add_test(cost-verbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/count_instructions.py $<TARGET_FILE:weft-test-cost>
  ENVIRONMENT FI_WEFT_LINKS=verbs)
