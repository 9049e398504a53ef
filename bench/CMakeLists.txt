find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)

add_library(weft_bench_common STATIC
  cases/catalogue.cpp
  driver/driver.cpp driver/options.cpp driver/workers.cpp
  worker/board.cpp worker/buffer.cpp worker/child.cpp worker/protocol.cpp worker/session.cpp)
target_include_directories(weft_bench_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_bench_common PUBLIC Threads::Threads PRIVATE benchmark::benchmark CLI11::CLI11)
# The driver sleeps while its workers measure, so optimising it would only slow the build.
set_source_files_properties(driver/driver.cpp driver/options.cpp driver/workers.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(weft-bench fabric/endpoint.cpp fabric/floor.cpp fabric/main.cpp fabric/pipe_control.cpp
  fabric/provider.cpp fabric/window.cpp)
# The floor copies with the framework's loops.
target_link_libraries(weft-bench PRIVATE weft_bench_common weft_framework)

add_executable(weft-bench-threads threads_bench.cpp fabric/endpoint.cpp)
target_link_libraries(weft-bench-threads PRIVATE weft_bench_common benchmark::benchmark_main PkgConfig::FABRIC)

# One program for each MPI ABI: Open MPI 5 runs what was built for 4.1, and Intel MPI what was built for MPICH.
if(OPEN_MPI_FOUND)
  add_executable(weft-bench-mpi mpi/main.cpp)
  add_executable(weft-bench-overhead overhead/main.cpp)
  foreach(program weft-bench-mpi weft-bench-overhead)
    target_compile_definitions(${program} PRIVATE OMPI_SKIP_MPICXX)
    target_link_libraries(${program} PRIVATE weft_bench_common benchmark::benchmark PkgConfig::OPEN_MPI)
  endforeach()
endif()
if(EXISTS ${WEFT_DEPS}/mpich/include/mpi.h)
  add_executable(weft-bench-mpich mpi/main.cpp)
  target_compile_definitions(weft-bench-mpich PRIVATE MPICH_SKIP_MPICXX)
  target_include_directories(weft-bench-mpich SYSTEM PRIVATE ${WEFT_DEPS}/mpich/include)
  target_link_libraries(weft-bench-mpich PRIVATE weft_bench_common ${WEFT_DEPS}/mpich/lib/libmpi.so)
endif()

# Kept out of lib/, where every libfabric program that is pointed at Weft would load it.
add_library(nothing-fi MODULE overhead/nothing.cpp)
target_link_libraries(nothing-fi PRIVATE PkgConfig::FABRIC)
set_target_properties(nothing-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME bench-smoke COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/smoke_test.py ${PROJECT_BINARY_DIR})
set_tests_properties(bench-smoke PROPERTIES TIMEOUT 180 ENVIRONMENT FI_WEFT_LINKS=shm)

include(cache.cmake OPTIONAL)
include(matcher.cmake OPTIONAL)
