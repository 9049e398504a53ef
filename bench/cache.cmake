add_executable(weft-bench-cache cache_bench.cpp)
target_link_libraries(weft-bench-cache PRIVATE weft_framework benchmark::benchmark_main)
