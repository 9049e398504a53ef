add_executable(weft-test-cost small_messages.cpp)
target_link_libraries(weft-test-cost PRIVATE weft_fake_verbs weft_test_support)
add_executable(weft-test-scaling scaling.cpp)
target_link_libraries(weft-test-scaling PRIVATE weft_test_support weft_framework)

# The counts hold for the compiler and options of a release.
if(NOT WEFT_SANITIZE AND CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
    AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  weft_add_test(cost-verbs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/count_instructions.py budget $<TARGET_FILE:weft-test-cost>
    ENVIRONMENT FI_WEFT_LINKS=verbs)
  weft_add_test(cost-scaling
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/count_instructions.py scaling $<TARGET_FILE:weft-test-scaling>
    ENVIRONMENT FI_WEFT_LINKS=shm)
endif()
