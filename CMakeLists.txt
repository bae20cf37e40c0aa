cmake_minimum_required(VERSION 3.25)
project(tracejit VERSION 0.1.0 LANGUAGES C CXX)

option(TJ_BUILD_TESTS "Build the unit tests and set up lit and pytest" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE -O2) # Without NDEBUG: a failed assert is better than a wrong result.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld -Wl,--gc-sections)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})

include(cmake/Ccache.cmake)
include(cmake/Mlir.cmake)
include(cmake/Package.cmake)

add_subdirectory(ops)
add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(frontend)

if(TJ_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
