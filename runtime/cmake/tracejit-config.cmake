# find_package(tracejit) gives the target tracejit::runtime. The package may be moved.

get_filename_component(tracejit_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET tracejit::runtime)
  add_library(tracejit::runtime SHARED IMPORTED)
  set_target_properties(tracejit::runtime PROPERTIES
    IMPORTED_LOCATION "${tracejit_PREFIX}/lib/libtracejit_runtime.so"
    IMPORTED_SONAME libtracejit_runtime.so
    INTERFACE_INCLUDE_DIRECTORIES "${tracejit_PREFIX}/include")
endif()
