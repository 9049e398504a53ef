find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft-conformance ${sources})
target_link_libraries(weft-conformance PRIVATE weft_test_support nlohmann_json::nlohmann_json)
# GoogleTest's header costs more to compile than most of these files.
set_target_properties(weft-conformance PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
set_source_files_properties(heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

weft_add_conformance(conformance-shm ENVIRONMENT FI_WEFT_LINKS=shm LABELS sanitize threads)
weft_add_conformance(conformance-shm-libfabric2 EXCLUDE "Huge*"
  ENVIRONMENT FI_WEFT_LINKS=shm LD_LIBRARY_PATH=${WEFT_DEPS}/ompi5/lib)
