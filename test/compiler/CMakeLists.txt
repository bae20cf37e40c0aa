tj_add_test(compiler-tests SOURCES CacheTest.cpp CodeGenTest.cpp FileWriterTest.cpp
            LIBRARIES tj_codegen tj_dialects tj_emit tj_runtime_core)
tj_configure_for_mlir(compiler-tests)
