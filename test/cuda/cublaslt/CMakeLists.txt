# A stand-in for cuBLASLt, for tests alone: build/test/cuda/lib/libcublasLt.so.13. It takes only the real headers.

add_library(tj_test_cublaslt SHARED CublasLt.cpp Declarations.cpp)
target_link_libraries(tj_test_cublaslt PRIVATE tj_test_driver)
set_target_properties(tj_test_cublaslt PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/cuda/lib)
