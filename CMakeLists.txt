cmake_minimum_required(VERSION 3.25)
project(tracejit LANGUAGES C CXX)

option(TJ_BUILD_TESTS "Build the unit tests and set up lit and pytest" ON)

set(TJ_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/tracejit)
set(TJ_INSTALL_DIR tracejit)

include(runtime/cmake/Settings.cmake)
include(runtime/cmake/Package.cmake)
include(cmake/Ccache.cmake)
include(cmake/Mlir.cmake)
include(cmake/Python.cmake)

add_subdirectory(ops)
add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(frontend)

if(TJ_BUILD_TESTS)
  include(cmake/Cuda.cmake)
  enable_testing()
  add_subdirectory(test)
endif()
