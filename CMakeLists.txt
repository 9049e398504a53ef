cmake_minimum_required(VERSION 3.20)
project(Weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_PLUGIN_ONLY "Build only the plug-in and the link kit: no tool, benchmarks or tests" OFF)
option(WEFT_WERROR "Treat compiler warnings as errors" OFF)
option(WEFT_LTO "Optimise the plug-in across files, in a GCC Release build" OFF)
option(WEFT_FUZZ "Build the libFuzzer programs (needs Clang and WEFT_SANITIZE)" OFF)
set(WEFT_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined or thread")

if(NOT "$ENV{WEFT_DEPS}" STREQUAL "")
  set(default_deps $ENV{WEFT_DEPS})
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(default_deps $ENV{XDG_CACHE_HOME}/weft)
else()
  set(default_deps $ENV{HOME}/.cache/weft)
endif()
set(WEFT_DEPS ${default_deps} CACHE PATH "Where scripts/setup put the MPI libraries that the tests use")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${WEFT_WERROR}>:-Werror>)
if(WEFT_SANITIZE)
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WEFT_SANITIZE})
  add_compile_definitions(WEFT_SANITIZED)
endif()

if(WEFT_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT WEFT_SANITIZE)
    message(FATAL_ERROR "WEFT_FUZZ needs Clang and WEFT_SANITIZE")
  endif()
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Only GCC can put machine code beside the intermediate form, so that one static library serves the optimised
# plug-in, the tests and the kit.
if(WEFT_LTO AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT WEFT_SANITIZE)
  set(WEFT_FAT_OBJECTS ON)
endif()

include(cmake/WeftFuzz.cmake)
include(cmake/WeftProvider.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(FABRIC REQUIRED IMPORTED_TARGET libfabric>=1.17)

# Follow libfabric's layout under every prefix, so that under its own the plug-in is found unaided.
if(NOT CMAKE_INSTALL_LIBDIR)
  file(RELATIVE_PATH CMAKE_INSTALL_LIBDIR ${FABRIC_PREFIX} ${FABRIC_LIBDIR})
endif()
if(NOT CMAKE_INSTALL_DOCDIR)
  set(CMAKE_INSTALL_DOCDIR share/doc/weft)
endif()
include(GNUInstallDirs)

add_subdirectory(prov)
if(WEFT_FAT_OBJECTS)
  # All else links the machine code. This must follow prov, since no later -flto would override it.
  add_link_options(-fno-lto)
endif()
add_subdirectory(man)

if(NOT WEFT_PLUGIN_ONLY)
  enable_testing()
  add_subdirectory(tools)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
