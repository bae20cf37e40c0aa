# Finds Python, and lays the package out in build/python/tracejit exactly as it is installed in a wheel.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_hint
                OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # Or pybind11 turns it on, and each rebuild compiles the whole module.
find_package(pybind11 REQUIRED CONFIG HINTS ${pybind11_hint})

set(TJ_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/tracejit)

# Puts a program or a shared library in `folder` of the package: bin, lib, or . for an extension module.
function(tj_package_target target folder)
  file(RELATIVE_PATH libraries /${folder} /lib)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${TJ_PACKAGE_DIR}/${folder}
    LIBRARY_OUTPUT_DIRECTORY ${TJ_PACKAGE_DIR}/${folder}
    INSTALL_RPATH "$ORIGIN/${libraries}"
    BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} DESTINATION tracejit/${folder})
endfunction()

# Puts a source file at `destination` in the package. The build tree gets a link, so an edit needs no rebuild.
function(tj_package_file source destination)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET destination PARENT_PATH folder)
  cmake_path(GET destination FILENAME name)
  file(MAKE_DIRECTORY ${TJ_PACKAGE_DIR}/${folder})
  file(CREATE_LINK ${source} ${TJ_PACKAGE_DIR}/${destination} SYMBOLIC)
  install(FILES ${source} DESTINATION tracejit/${folder} RENAME ${name})
endfunction()

# Puts all Python sources under `root` in the package.
function(tj_package_python root)
  cmake_path(ABSOLUTE_PATH root)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.py ${root}/*.pyi ${root}/*.typed)
  foreach(source IN LISTS sources)
    tj_package_file(${root}/${source} ${source})
  endforeach()
endfunction()
