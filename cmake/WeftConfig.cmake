# find_package(Weft) gives the library Weft::framework and the function weft_add_provider.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)
find_dependency(Threads)
pkg_check_modules(FABRIC REQUIRED IMPORTED_TARGET libfabric>=1.17)

include(${CMAKE_CURRENT_LIST_DIR}/WeftTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/WeftProvider.cmake)
