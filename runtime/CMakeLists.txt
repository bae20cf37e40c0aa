# tj_format is the file format, which the compiler shares. tracejit_runtime is the library behind runtime.h.

find_program(TJ_FLATC flatc REQUIRED)
set(schema_header ${CMAKE_CURRENT_BINARY_DIR}/format/Schema_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${TJ_FLATC} --cpp --cpp-std c++17 --cpp-field-case-style lower --gen-object-api --scoped-enums
          -o ${CMAKE_CURRENT_BINARY_DIR}/format ${CMAKE_CURRENT_SOURCE_DIR}/format/Schema.fbs
  DEPENDS format/Schema.fbs)

add_library(tj_format STATIC format/Container.cpp format/Validate.cpp ${schema_header})
target_include_directories(tj_format PUBLIC include)

add_library(tj_runtime_core OBJECT
  Arguments.cpp Executor.cpp Files.cpp Graph.cpp Host.cpp Image.cpp Pool.cpp Random.cpp ThreadPool.cpp)
target_link_libraries(tj_runtime_core PUBLIC tj_format pthread)

add_library(tracejit_runtime SHARED Api.cpp)
target_include_directories(tracejit_runtime PUBLIC include)
target_link_libraries(tracejit_runtime PRIVATE tj_runtime_core)
# Workers outlive any `dlclose`, so their code must too.
target_link_options(tracejit_runtime PRIVATE
  LINKER:-z,nodelete LINKER:-z,defs LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
tj_package_target(tracejit_runtime lib)
tj_package_file(include/tracejit/runtime.h include/tracejit/runtime.h)
