add_library(
  tj_ops STATIC CustomCall.cpp DType.cpp Evaluate.cpp Graph.cpp Hash.cpp Primitive.cpp ShapeRules.cpp Size.cpp TensorType.cpp
                Window.cpp)
