# Stand-ins for NVIDIA's libraries, for tests alone, in build/test/cuda/lib. They take only the real headers.

add_library(tj_test_cublaslt SHARED CublasLt.cpp CublasLtDeclarations.cpp DriverDeclarations.cpp)
set_target_properties(tj_test_cublaslt PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13)
add_library(tj_test_cudnn SHARED Cudnn.cpp CudnnDeclarations.cpp)
set_target_properties(tj_test_cudnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9)

find_path(TJ_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${TJ_CUDA_INCLUDE_DIR}/../../cudnn/include REQUIRED)
foreach(library tj_test_cublaslt tj_test_cudnn)
  target_link_libraries(${library} PRIVATE tj_test_driver)
  target_include_directories(${library} SYSTEM PRIVATE ${TJ_CUDNN_INCLUDE_DIR})
  target_compile_options(${library} PRIVATE -Wno-deprecated-declarations) # Older releases of cuDNN 9 need the handles.
  set_target_properties(${library} PROPERTIES CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/cuda/lib)
endforeach()
