find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(IBNETDISC IMPORTED_TARGET libibnetdisc libibmad)
include(CMakeDependentOption)
cmake_dependent_option(WEFT_DISCOVERY "Let `weft fabric` scan, and read binary caches" ON IBNETDISC_FOUND OFF)

# The model, the text formats and the diff: nothing here needs InfiniBand's libraries.
add_library(weft_fabric STATIC
  fabric/diff.cpp fabric/dot.cpp fabric/formats.cpp fabric/model.cpp fabric/names.cpp fabric/rate.cpp
  fabric/scanner.cpp fabric/snapshot_reader.cpp fabric/snapshot_writer.cpp fabric/summary.cpp
  fabric/topology_reader.cpp fabric/topology_writer.cpp files.cpp)
target_include_directories(weft_fabric PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_fabric PUBLIC weft_framework)

add_library(weft_commands OBJECT
  main.cpp json.cpp link_status.cpp info_command.cpp info_requests.cpp fabric/command.cpp
  doctor/adapter_checks.cpp doctor/child.cpp doctor/command.cpp doctor/memory_checks.cpp doctor/peer.cpp
  doctor/provider_checks.cpp doctor/transfer_check.cpp)
file(RELATIVE_PATH plugin_directory ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/libfabric)
set_source_files_properties(doctor/provider_checks.cpp PROPERTIES
  COMPILE_DEFINITIONS WEFT_INSTALLED_PLUGIN_DIRECTORY="${plugin_directory}")
target_compile_definitions(weft_commands PRIVATE WEFT_TOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_commands PUBLIC weft_fabric weft_links ${CMAKE_DL_LIBS}
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# Optimising the commands would take longer than it could save. Only JSON for a large fabric is much work.
target_compile_options(weft_commands PRIVATE -O0)
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(weft)
target_link_libraries(weft PRIVATE weft_commands)
if(WEFT_DISCOVERY)
  target_sources(weft PRIVATE fabric/discovery_ibnetdisc.cpp)
  target_link_libraries(weft PRIVATE PkgConfig::IBNETDISC)
else()
  target_sources(weft PRIVATE fabric/discovery_absent.cpp)
endif()
