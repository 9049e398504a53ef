# weft_add_mpi_test(NAME MPI WORKLOADS name... [LAUNCHER word...] [ENVIRONMENT ...] [LABELS ...] [TIMEOUT ...])
# Registers workloads of run_workloads.py, if this build has a program for that MPI.
function(weft_add_mpi_test name mpi)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "WORKLOADS;LAUNCHER;ENVIRONMENT;LABELS;TIMEOUT")
  # Intel MPI has MPICH's ABI.
  string(REPLACE impi mpich program weft-mpi-test-${mpi})
  if(WEFT_SANITIZE OR NOT TARGET ${program} OR NOT (mpi STREQUAL "ompi4" OR EXISTS ${WEFT_DEPS}/${mpi}))
    message(STATUS "No test ${name}: it needs ${mpi} and a build without sanitizers")
    return()
  endif()
  weft_add_test(${name}
    COMMAND ${arg_LAUNCHER} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_workloads.py ${mpi} $<TARGET_FILE:${program}>
      ${arg_WORKLOADS}
    ENVIRONMENT ${arg_ENVIRONMENT} LABELS mpi ${arg_LABELS} TIMEOUT ${arg_TIMEOUT})
  # Ranks spin while they wait.
  set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
endfunction()

function(add_mpi_program mpi)
  add_executable(weft-mpi-test-${mpi} main.cpp messages.cpp windows.cpp)
  target_compile_definitions(weft-mpi-test-${mpi} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(weft-mpi-test-${mpi} PRIVATE Threads::Threads ${ARGN})
  set_target_properties(weft-mpi-test-${mpi} PROPERTIES UNITY_BUILD ON)
endfunction()

pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
if(OPEN_MPI_FOUND)
  add_mpi_program(ompi4 PkgConfig::OPEN_MPI)
endif()
foreach(mpi ompi5 mpich)
  if(EXISTS ${WEFT_DEPS}/${mpi}/include/mpi.h)
    add_mpi_program(${mpi} ${WEFT_DEPS}/${mpi}/lib/libmpi.so)
    target_include_directories(weft-mpi-test-${mpi} SYSTEM PRIVATE ${WEFT_DEPS}/${mpi}/include)
  endif()
endforeach()

foreach(mpi ompi4 ompi5)
  weft_add_mpi_test(mpi-${mpi}-shm ${mpi}
    WORKLOADS messages threads windows sleeping-target netpipe hpcc ENVIRONMENT FI_WEFT_LINKS=shm)
endforeach()
# These two grant a lock by a message that the target's MPI library must handle. So their target can sleep
# only under MPI_MODE_NOCHECK.
foreach(mpi mpich impi)
  weft_add_mpi_test(mpi-${mpi}-shm ${mpi}
    WORKLOADS messages threads windows unchecked-lock ENVIRONMENT FI_WEFT_LINKS=shm)
endforeach()
