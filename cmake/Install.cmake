# What `cmake --install` and `cpack` deliver.
include(CMakePackageConfigHelpers)

install(TARGETS weft-fi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/libfabric)
if(NOT WEFT_PLUGIN_ONLY)
  install(TARGETS weft weft-conformance)
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The kit for link authors.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Weft)
set_target_properties(weft_framework PROPERTIES EXPORT_NAME framework)
target_compile_features(weft_framework PUBLIC cxx_std_20)
install(TARGETS weft_framework EXPORT WeftTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT WeftTargets NAMESPACE Weft:: DESTINATION ${package_dir})
install(DIRECTORY include/fi TYPE INCLUDE)
install(FILES prov/util/base/descriptor.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fi)
install(DIRECTORY examples/socket_link DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/WeftConfig.cmake cmake/WeftProvider.cmake cmake/provider.map
  ${PROJECT_BINARY_DIR}/WeftConfigVersion.cmake DESTINATION ${package_dir})
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/weft.pc.in weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Under libfabric's own prefix, the plug-in lands in the directory that libfabric searches unaided.
set(CPACK_PACKAGING_INSTALL_PREFIX ${FABRIC_PREFIX})
set(CPACK_GENERATOR DEB RPM)
set(CPACK_PACKAGE_NAME weft)
set(CPACK_PACKAGE_VENDOR "The Weft authors")
set(CPACK_PACKAGE_CONTACT "The Weft authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "libfabric provider over shared memory, verbs and other providers")
set(CPACK_PACKAGE_DESCRIPTION "The weft plug-in, its manual, and the kit for writing links.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE BSD-2-Clause)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
# Other packages own these directories.
foreach(directory ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_LIBDIR}/cmake ${CMAKE_INSTALL_LIBDIR}/pkgconfig
    ${CMAKE_INSTALL_MANDIR} ${CMAKE_INSTALL_MANDIR}/man1 ${CMAKE_INSTALL_MANDIR}/man3 ${CMAKE_INSTALL_MANDIR}/man7)
  list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION ${FABRIC_PREFIX}/${directory})
endforeach()
include(CPack)
