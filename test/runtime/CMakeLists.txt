# The first sees only what the shared library exports; the second reaches inside.
tj_add_test(runtime-tests SOURCES CallTest.cpp FileBuilder.cpp LoadTest.cpp PoolTest.cpp ServingTest.cpp
            LIBRARIES tracejit_runtime tj_format)
tj_add_test(thread-pool-tests SOURCES ThreadPoolTest.cpp LIBRARIES tj_runtime_core)
