# A stand-in for NCCL, for tests alone: build/test/cuda/lib/libnccl.so.2.

add_library(tj_test_nccl SHARED Nccl.cpp)
target_link_libraries(tj_test_nccl PRIVATE tj_test_driver)
set_target_properties(tj_test_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/cuda/lib)

find_path(TJ_NCCL_INCLUDE_DIR nccl.h HINTS ${TJ_CUDA_INCLUDE_DIR}/../../nccl/include)
if(TJ_NCCL_INCLUDE_DIR)
  add_library(tj_test_nccl_declarations OBJECT header/Declarations.cpp)
  target_link_libraries(tj_test_nccl_declarations PRIVATE tj_cuda_headers)
  target_include_directories(tj_test_nccl_declarations SYSTEM PRIVATE ${TJ_NCCL_INCLUDE_DIR})
  target_compile_definitions(tj_test_nccl_declarations PRIVATE TJ_HAS_NCCL_HEADER)
endif()
