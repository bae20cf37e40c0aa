# Finds Python, and adds its sources to the package.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_hint
                OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # Or pybind11 turns it on, and each rebuild compiles the whole module.
find_package(pybind11 REQUIRED CONFIG HINTS ${pybind11_hint})

# Puts all Python sources under `root`, and the files that they read, in the package.
function(tj_package_python root)
  cmake_path(ABSOLUTE_PATH root)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.py ${root}/*.pyi ${root}/*.typed
       ${root}/*.css ${root}/*.js)
  foreach(source IN LISTS sources)
    tj_package_file(${root}/${source} ${source})
  endforeach()
endfunction()
