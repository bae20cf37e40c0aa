# The C++ unit tests. lit and pytest find their own.

find_package(Catch2 2 REQUIRED)
add_library(tj_catch_main OBJECT CatchMain.cpp)
target_link_libraries(tj_catch_main PUBLIC Catch2::Catch2)
target_compile_options(tj_catch_main PUBLIC -O0) # Catch2's macros are slow to optimize.
target_compile_definitions(tj_catch_main PUBLIC CATCH_CONFIG_FAST_COMPILE)

add_custom_target(unit-tests)

# tj_add_test(name SOURCES file... LIBRARIES target...) builds build/test/bin/name, and gives it to CTest.
function(tj_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE tj_catch_main ${test_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(unit-tests ${name})
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
