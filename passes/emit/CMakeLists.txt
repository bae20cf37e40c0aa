tj_add_mlir_library(tj_emit ../Target.cpp Builder.cpp Convert.cpp Memory.cpp Val.cpp)
