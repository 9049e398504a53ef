pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing)

add_library(weft_mr_conditions STATIC conditions.cpp main.cpp releases.cpp)
target_link_libraries(weft_mr_conditions PUBLIC weft_test_support)

add_library(weft_mr_registrars STATIC registrars.cpp)
target_link_libraries(weft_mr_registrars PUBLIC weft_mr_conditions weft_framework PkgConfig::URING)

add_executable(weft-test-mr caching.cpp processes.cpp races.cpp staleness.cpp watching.cpp)
target_link_libraries(weft-test-mr PRIVATE weft_mr_registrars ${CMAKE_DL_LIBS})
target_link_options(weft-test-mr PRIVATE LINKER:--wrap=poll,--wrap=read)
set_target_properties(weft-test-mr PROPERTIES UNITY_BUILD ON)

# AsRoot runs in the guest. Sanitizers bring their own malloc and hooks, and allow no thread in a fork child.
set(cases "*-AsRoot.*")
if(WEFT_SANITIZE MATCHES thread)
  set(cases "Race.*:Threads/*")
elseif(WEFT_SANITIZE)
  string(APPEND cases ":Libc*")
endif()
weft_add_test(mr COMMAND weft-test-mr --gtest_filter=${cases} LABELS sanitize threads)
weft_add_test(mr-without-procmap-query
  COMMAND weft-test-mr --gtest_filter=*WatchedMemory.*:*UnwatchableMemory.*:MemoryWatch.*:Threads/*/4
  ENVIRONMENT WEFT_TEST_NO_PROCMAP_QUERY=1)

add_executable(weft-test-mr-allocators allocators.cpp)
target_link_libraries(weft-test-mr-allocators PRIVATE weft_mr_registrars)
weft_add_test(mr-allocators COMMAND weft-test-mr-allocators TIMEOUT 60)

add_executable(weft-test-mr-ummunotify fake_ummunotify.cpp ummunotify.cpp)
target_link_libraries(weft-test-mr-ummunotify PRIVATE weft_mr_registrars)
foreach(call open ioctl read mmap munmap madvise)
  target_link_options(weft-test-mr-ummunotify PRIVATE LINKER:--wrap=${call})
endforeach()
weft_add_test(mr-ummunotify COMMAND weft-test-mr-ummunotify LABELS sanitize TIMEOUT 60)

if(WEFT_SANITIZE)
  return()
endif()

add_executable(weft-test-mr-fabric through_fabric.cpp)
target_link_libraries(weft-test-mr-fabric PRIVATE weft_mr_conditions)

pkg_check_modules(OPEN_MPI REQUIRED IMPORTED_TARGET ompi-c)
add_executable(weft-mpi-distinct-buffers distinct_buffers.cpp)
target_compile_definitions(weft-mpi-distinct-buffers PRIVATE OMPI_SKIP_MPICXX)
# A gibibyte passes through it, on an emulated processor.
target_compile_options(weft-mpi-distinct-buffers PRIVATE -O2)
target_link_libraries(weft-mpi-distinct-buffers PRIVATE PkgConfig::OPEN_MPI)

set(guest ${PROJECT_SOURCE_DIR}/scripts/softroce-run)
set(job ${CMAKE_CURRENT_SOURCE_DIR}/run_in_guest ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
weft_add_test(mr-softroce COMMAND ${guest} ${job} 32 LABELS vm mpi TIMEOUT 600)
# Linux 6.1 has no PROCMAP_QUERY, and breaks copy-on-write for pins in another way.
weft_add_test(mr-softroce-linux-6.1 COMMAND ${guest} -k linux-image-amd64 ${job} LABELS vm TIMEOUT 600)
set_tests_properties(mr-softroce mr-softroce-linux-6.1 PROPERTIES RUN_SERIAL ON)
