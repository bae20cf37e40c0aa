add_library(tj_guards STATIC Checker.cpp GuardsType.cpp Values.cpp)
target_link_libraries(tj_guards PUBLIC Python::Module PRIVATE Python::NumPy)
