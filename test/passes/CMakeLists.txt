tj_add_test(emitter-tests SOURCES Avx512Test.cpp ContractionTest.cpp MemoryAccessTest.cpp
            LIBRARIES tj_codegen tj_dialects tj_emit tj_runtime_core)
tj_configure_for_mlir(emitter-tests)
