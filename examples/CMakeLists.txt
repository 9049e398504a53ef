# The example is built for real against the installed kit, in tests/package. This lets editors and
# clang-tidy know its flags.
configure_file(${PROJECT_SOURCE_DIR}/prov/util/base/descriptor.hpp fi/descriptor.hpp COPYONLY)
add_library(weft_example OBJECT EXCLUDE_FROM_ALL socket_link/socket_link.cpp)
target_include_directories(weft_example PRIVATE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft_example PRIVATE PkgConfig::FABRIC)
