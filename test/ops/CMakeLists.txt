tj_add_test(ops-tests SOURCES GraphTest.cpp ScalarTest.cpp SizeTest.cpp LIBRARIES tj_ops)
