# A library's files share heavy headers, and the per-message path inlines across them.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# A wide load of words that were just stored one by one waits until all earlier stores have reached the cache,
# and one of those is to a line that the peer holds. A guess at a link's type only adds code to every poll.
add_compile_options(-fno-tree-slp-vectorize
  "$<$<CXX_COMPILER_ID:GNU>:-fno-store-merging;--param=sra-max-scalarization-size-Ospeed=64;-fno-devirtualize-speculatively>")

add_subdirectory(util)
add_library(Weft::framework ALIAS weft_framework)
add_subdirectory(shm)
add_subdirectory(verbs)
add_subdirectory(core)
add_subdirectory(weft)
