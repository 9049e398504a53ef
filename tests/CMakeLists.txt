find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Tests take longer to optimise than to run.
add_compile_options(-O0)

add_subdirectory(support)
foreach(suite api base cost mpi core info match mr package shm sim tool verbs)
  add_subdirectory(${suite})
endforeach()
