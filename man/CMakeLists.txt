find_program(PANDOC pandoc)
if(NOT PANDOC)
  message(STATUS "pandoc was not found, so no manual pages will be built")
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.[1-9].md)
foreach(source ${pages})
  get_filename_component(page ${source} NAME_WLE)
  string(REGEX MATCH "[1-9]$" section ${page})
  # Without -smart, pandoc would turn the dashes of an option into one.
  add_custom_command(OUTPUT ${page} DEPENDS ${source}
    COMMAND ${PANDOC} --standalone --from markdown-smart --to man --output ${page}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND built ${page})
endforeach()
add_custom_target(manual ALL DEPENDS ${built})
