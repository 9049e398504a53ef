add_executable(weft-bench-matcher matcher_bench.cpp)
target_link_libraries(weft-bench-matcher PRIVATE weft_framework benchmark::benchmark_main)
