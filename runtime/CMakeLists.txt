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
target_compile_options(tj_format PRIVATE -Os) # It runs once for a file, and would be a quarter of the library.

# These run once for a file, or their time is small beside that of the libraries that they call.
set(cold_sources
  Callee.cpp Files.cpp Image.cpp cuda/CublasLt.cpp cuda/Cudnn.cpp cuda/Driver.cpp cuda/GpuWeights.cpp cuda/Library.cpp
  cuda/Modules.cpp cuda/Tactics.cpp cuda/TimingCache.cpp cuda/Transfer.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Os)
add_library(tj_runtime_core OBJECT
  Arguments.cpp Executor.cpp Graph.cpp Host.cpp Layout.cpp Pool.cpp Random.cpp ThreadPool.cpp cuda/Batch.cpp
  cuda/Branches.cpp cuda/GpuDevice.cpp cuda/Memory.cpp ${cold_sources})
target_link_libraries(tj_runtime_core PUBLIC tj_format tj_cuda_headers pthread ${CMAKE_DL_LIBS})

add_library(tracejit_runtime SHARED Api.cpp)
target_include_directories(tracejit_runtime PUBLIC include)
target_link_libraries(tracejit_runtime PRIVATE tj_runtime_core)
# Workers outlive any `dlclose`, so their code must too. The schema's tables have much identical code.
target_link_options(tracejit_runtime PRIVATE
  LINKER:-z,nodelete LINKER:-z,defs LINKER:--icf=safe LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
tj_package_target(tracejit_runtime lib)
# Where pip puts NVIDIA's libraries, beside the package.
set_property(TARGET tracejit_runtime APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib"
                                                                   "$ORIGIN/../../nvidia/cudnn/lib")
tj_package_file(include/tracejit/runtime.h include/tracejit/runtime.h)

add_subdirectory(collectives)
