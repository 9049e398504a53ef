add_executable(weft-soak soak.cpp)
target_link_libraries(weft-soak PRIVATE weft_test_support)
weft_add_test(soak-shm COMMAND weft-soak --minutes 0.05 --pause 0 ENVIRONMENT FI_WEFT_LINKS=shm LABELS sanitize)
