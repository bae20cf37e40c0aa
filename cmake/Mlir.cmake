# Finds MLIR, and defines tj_add_mlir_library() for the code that uses it.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "tracejit needs LLVM and MLIR 22, not ${LLVM_PACKAGE_VERSION}")
endif()

# Debian's MLIR archives name the shared LLVM. Ours is static and hidden, so that it lives beside Numba's or JAX's.
foreach(library IN LISTS MLIR_ALL_LIBS MLIR_EXPORTED_TARGETS)
  if(TARGET ${library})
    get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
    if(links)
      list(REMOVE_ITEM links LLVM "$<LINK_ONLY:LLVM>")
      set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
    endif()
  endif()
endforeach()

function(tj_configure_for_mlir target)
  target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
  # Passes spend their time inside MLIR and LLVM; more optimization here would only slow the build.
  target_compile_options(${target} PRIVATE -O1 -Wno-unused-parameter)
endfunction()

tj_add_precompiled_header(tj_mlir_pch cmake/MlirPch.h ${LLVM_PACKAGE_VERSION})
tj_configure_for_mlir(tj_mlir_pch)

# An object library that shares the precompiled MLIR headers.
function(tj_add_mlir_library target)
  add_library(${target} OBJECT ${ARGN})
  tj_configure_for_mlir(${target})
  target_precompile_headers(${target} REUSE_FROM tj_mlir_pch)
endfunction()
