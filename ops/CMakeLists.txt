add_library(tj_ops STATIC DType.cpp Graph.cpp Hash.cpp Primitive.cpp ShapeRules.cpp Size.cpp TensorType.cpp)
