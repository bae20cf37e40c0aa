# How all of the project is compiled, whether or not the runtime is built alone.

set(TJ_VERSION 0.1.0)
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
add_link_options($<$<CXX_COMPILER_ID:Clang>:-fuse-ld=lld> -Wl,--gc-sections)
cmake_path(SET source_root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../..)
include_directories(${source_root} ${PROJECT_BINARY_DIR})
