tj_add_mlir_library(tj_emit ../Target.cpp Builder.cpp Convert.cpp Elementwise.cpp Exponential.cpp Memory.cpp Rounding.cpp
                    Trigonometry.cpp Val.cpp)
