find_package(Boost REQUIRED)
find_package(fmt REQUIRED)
# Read here, because the imported target is not visible in the directories of the links.
get_target_property(fmt_headers fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_framework STATIC ${sources})
target_include_directories(weft_framework PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(weft_framework SYSTEM PUBLIC
  $<BUILD_INTERFACE:${Boost_INCLUDE_DIRS}>
  $<BUILD_INTERFACE:${fmt_headers}>)
target_link_libraries(weft_framework PUBLIC PkgConfig::FABRIC Threads::Threads)
set_source_files_properties(api/provider.cpp PROPERTIES COMPILE_DEFINITIONS
  "WEFT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR};WEFT_VERSION_MINOR=${PROJECT_VERSION_MINOR}")

# One unit for each directory, but for base, whose files a simulation replaces one by one.
set_target_properties(weft_framework PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(directory api completion endpoint info match mr peer proto)
  set(members ${sources})
  list(FILTER members INCLUDE REGEX "/util/${directory}/[^/]*$")
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${directory})
endforeach()
