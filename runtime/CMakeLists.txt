# tj_format is the file format, which the compiler shares. tracejit_runtime is the library behind runtime.h.
# This folder also builds alone, with no LLVM, Python or CUDA.

cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
  project(tracejit_runtime LANGUAGES CXX)
  set(TJ_PACKAGE_DIR ${PROJECT_BINARY_DIR}/package)
  set(TJ_INSTALL_DIR .)
  include(cmake/Settings.cmake)
  include(cmake/Package.cmake)
endif()

find_program(TJ_FLATC flatc REQUIRED)
set(schema_folder ${PROJECT_BINARY_DIR}/runtime/format)
add_custom_command(
  OUTPUT ${schema_folder}/Schema_generated.h
  COMMAND ${TJ_FLATC} --cpp --cpp-std c++17 --cpp-field-case-style lower --gen-object-api --scoped-enums
          -o ${schema_folder} ${CMAKE_CURRENT_SOURCE_DIR}/format/Schema.fbs
  DEPENDS format/Schema.fbs)

add_library(tj_format STATIC format/CheckedFile.cpp format/Container.cpp format/Validate.cpp
                             ${schema_folder}/Schema_generated.h)
target_include_directories(tj_format PUBLIC include)
target_compile_options(tj_format PRIVATE -Os) # It runs once for a file, and would be a quarter of the library.

# These run once for a file, or their time is small beside that of the libraries that they call.
set(cold_sources
  Callee.cpp Devices.cpp GpuWeights.cpp Image.cpp OutputShapes.cpp Profile.cpp Saving.cpp Sources.cpp Weights.cpp
  base/Files.cpp base/TaskQueue.cpp cuda/CublasLt.cpp cuda/Cudnn.cpp cuda/Driver.cpp cuda/Library.cpp cuda/Modules.cpp
  cuda/Tactics.cpp cuda/TimingCache.cpp cuda/Transfer.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Os)
add_library(tj_runtime_core OBJECT
  Arguments.cpp Executor.cpp GpuDevice.cpp Graph.cpp OutputBuffers.cpp Random.cpp base/Host.cpp base/Layout.cpp
  base/Pool.cpp base/ThreadPool.cpp cuda/Batch.cpp cuda/Branches.cpp cuda/Memory.cpp ${cold_sources})
target_link_libraries(tj_runtime_core PUBLIC tj_format pthread ${CMAKE_DL_LIBS})

add_library(tracejit_runtime SHARED Api.cpp PendingCall.cpp)
target_include_directories(tracejit_runtime PUBLIC include)
target_link_libraries(tracejit_runtime PRIVATE tj_runtime_core)
# Workers outlive any `dlclose`, so their code must too. The schema's tables have much identical code.
target_link_options(tracejit_runtime PRIVATE
  LINKER:-z,nodelete LINKER:-z,defs $<$<CXX_COMPILER_ID:Clang>:LINKER:--icf=safe>
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
tj_package_target(tracejit_runtime lib)
# Where pip puts NVIDIA's libraries, beside the package.
set_property(TARGET tracejit_runtime APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib"
                                                                   "$ORIGIN/../../nvidia/cudnn/lib")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(version.cmake VERSION ${TJ_VERSION} COMPATIBILITY AnyNewerVersion)
configure_file(cmake/tracejit.pc.in tracejit.pc @ONLY)
tj_package_file(include/tracejit/runtime.h include/tracejit/runtime.h)
tj_package_file(include/tracejit/runtime.hpp include/tracejit/runtime.hpp)
tj_package_file(cmake/tracejit-config.cmake lib/cmake/tracejit/tracejit-config.cmake)
tj_package_file(${CMAKE_CURRENT_BINARY_DIR}/version.cmake lib/cmake/tracejit/tracejit-config-version.cmake)
tj_package_file(${CMAKE_CURRENT_BINARY_DIR}/tracejit.pc lib/pkgconfig/tracejit.pc)

add_subdirectory(collectives)
