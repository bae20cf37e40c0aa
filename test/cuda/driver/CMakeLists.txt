# A stand-in for NVIDIA's driver, for tests alone: build/test/cuda/lib/libcuda.so.1.

add_library(tj_test_driver SHARED
  Contexts.cpp Driver.cpp Graphs.cpp Memory.cpp Modules.cpp Streams.cpp Transfers.cpp
  ptx/Bitwise.cpp ptx/Collective.cpp ptx/Comparison.cpp ptx/Conversion.cpp ptx/Float.cpp ptx/Formats.cpp
  ptx/Integer.cpp ptx/Launch.cpp ptx/Lexer.cpp ptx/Movement.cpp ptx/Parser.cpp ptx/Statement.cpp ptx/Thread.cpp)
target_link_libraries(tj_test_driver PUBLIC tj_cuda_headers)
# One unit, so that the standard headers are parsed once and not twenty times.
set_target_properties(tj_test_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/cuda/lib)
