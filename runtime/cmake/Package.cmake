# Lays the package out in TJ_PACKAGE_DIR exactly as it is installed to TJ_INSTALL_DIR.

# Puts a program or a shared library in `folder` of the package: bin, lib, or . for an extension module.
function(tj_package_target target folder)
  file(RELATIVE_PATH libraries /${folder} /lib)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${TJ_PACKAGE_DIR}/${folder}
    LIBRARY_OUTPUT_DIRECTORY ${TJ_PACKAGE_DIR}/${folder}
    INSTALL_RPATH "$ORIGIN/${libraries}"
    BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} DESTINATION ${TJ_INSTALL_DIR}/${folder})
endfunction()

# Puts a source file at `destination` in the package. The build tree gets a link, so an edit needs no rebuild.
function(tj_package_file source destination)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET destination PARENT_PATH folder)
  cmake_path(GET destination FILENAME name)
  file(MAKE_DIRECTORY ${TJ_PACKAGE_DIR}/${folder})
  file(CREATE_LINK ${source} ${TJ_PACKAGE_DIR}/${destination} SYMBOLIC)
  install(FILES ${source} DESTINATION ${TJ_INSTALL_DIR}/${folder} RENAME ${name})
endfunction()
