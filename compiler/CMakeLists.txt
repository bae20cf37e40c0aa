# libtracejit_compiler holds the only copy of LLVM and MLIR, static and hidden. Unit tests link tj_codegen instead.

llvm_map_components_to_libnames(llvm_libraries
  X86CodeGen X86Desc X86Info AArch64CodeGen AArch64Desc AArch64Info NVPTXCodeGen NVPTXDesc NVPTXInfo
  BitReader Linker Passes Object)

tj_add_mlir_library(tj_codegen Backend.cpp Cache.cpp CodeGen.cpp FileWriter.cpp Linker.cpp SizeTable.cpp)
add_dependencies(tj_codegen tj_dialect_headers)
target_link_libraries(tj_codegen PUBLIC
  tj_ops tj_routines tj_format tracejit_runtime
  MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM MLIRSCFToControlFlow MLIRUBToLLVM MLIRVectorToLLVM
  MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation MLIRParser ${llvm_libraries})
# The cache tells builds apart by their id.
target_link_options(tj_codegen INTERFACE LINKER:--build-id=fast LINKER:--exclude-libs,ALL)

tj_add_mlir_library(tj_driver Bundle.cpp Compiler.cpp ContextLease.cpp Explain.cpp Import.cpp Inspection.cpp
                    Interruptible.cpp Listing.cpp OptMain.cpp Output.cpp)
add_dependencies(tj_driver tj_dialect_headers)
target_link_libraries(tj_driver PRIVATE tj_format)

add_library(tracejit_compiler SHARED)
target_link_libraries(tracejit_compiler PRIVATE tj_codegen tj_dialects tj_driver tj_emit tj_passes MLIROptLib MLIRTransforms)
# LLVM's archives name libraries that we never call, such as Z3, which users must not need.
target_link_options(tracejit_compiler PRIVATE LINKER:-z,defs LINKER:--as-needed LINKER:-z,pack-relative-relocs
                    $<$<CONFIG:Release>:LINKER:--strip-debug>)
tj_package_target(tracejit_compiler lib)
