# tj_cuda_headers is NVIDIA's own declaration of the driver, for the tests' stand-ins.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE nvidia_wheels ERROR_QUIET)
find_path(TJ_CUDA_INCLUDE_DIR cudaTypedefs.h HINTS ${nvidia_wheels} PATH_SUFFIXES cu13/include NO_DEFAULT_PATH
          DOC "The folder with cuda.h and cudaTypedefs.h, of CUDA 12 or later")
if(NOT TJ_CUDA_INCLUDE_DIR)
  message(FATAL_ERROR "cuda.h was not found: install nvidia-cuda-runtime for ${Python_EXECUTABLE}, or set TJ_CUDA_INCLUDE_DIR")
endif()

add_library(tj_cuda_headers INTERFACE)
target_include_directories(tj_cuda_headers SYSTEM INTERFACE ${TJ_CUDA_INCLUDE_DIR})
