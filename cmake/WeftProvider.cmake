# weft_add_provider(NAME SOURCES source... [LIBRARIES library...])
#
# Adds the target NAME-fi, which makes the libfabric plug-in libNAME-fi.so from the framework, the sources
# (one of which defines fi_prov_ini) and the libraries. This file is installed with the kit.
function(weft_add_provider name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: weft_add_provider(NAME SOURCES source... [LIBRARIES library...])")
  endif()
  set(target ${name}-fi)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/provider.map)

  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} Weft::framework)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON LINK_DEPENDS ${exports})
  # libfabric calls dlclose, but fork handlers and thread-local state still point into the plug-in.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--gc-sections LINKER:--as-needed)
  # The host program may carry another C++ runtime. A sanitizer must see the one that it intercepts.
  if(NOT WEFT_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
  endif()
endfunction()
