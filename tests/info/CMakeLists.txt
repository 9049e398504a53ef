add_executable(weft-test-info answers.cpp consumers.cpp footprint.cpp links.cpp manual.cpp refusals.cpp)
target_link_libraries(weft-test-info PRIVATE weft_test_support GTest::gtest_main)
target_include_directories(weft-test-info PRIVATE ${PROJECT_SOURCE_DIR}/prov/util)
target_compile_definitions(weft-test-info PRIVATE WEFT_LINK_MANUAL="${PROJECT_SOURCE_DIR}/man/fi_weft_link.3.md")
set_target_properties(weft-test-info PROPERTIES UNITY_BUILD ON)

weft_add_provider(scripted SOURCES scripted_provider.cpp)
set(scripted_path ${CMAKE_CURRENT_BINARY_DIR}/scripted)
set_target_properties(scripted-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${scripted_path})

function(add_info_tests prefix labels)
  weft_add_test(${prefix} COMMAND weft-test-info --gtest_filter=-Links.*:Footprint.*
    ENVIRONMENT ${ARGN} LABELS ${labels} TIMEOUT 120)
  weft_add_test(${prefix}-links COMMAND weft-test-info --gtest_filter=Links.*
    ENVIRONMENT FI_PROVIDER=scripted FI_PROVIDER_PATH=${scripted_path} ${ARGN} LABELS ${labels} TIMEOUT 60)
endfunction()
add_info_tests(info sanitize LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/core/leaks.supp)
add_info_tests(info-libfabric2 "" LD_PRELOAD=${WEFT_DEPS}/ompi5/lib/libfabric.so.1)

weft_add_test(info-footprint COMMAND weft-test-info --gtest_filter=Footprint.* TIMEOUT 60)
weft_add_test(info-footprint-unchosen COMMAND weft-test-info --gtest_filter=Footprint.*
  ENVIRONMENT FI_PROVIDER=another TIMEOUT 60)
