tj_add_test(compiler-tests SOURCES CacheTest.cpp CodeGenTest.cpp LIBRARIES tj_codegen tj_emit tj_runtime_core)
target_include_directories(compiler-tests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
