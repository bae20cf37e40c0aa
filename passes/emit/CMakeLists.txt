tj_add_mlir_library(
  tj_emit ../Target.cpp Builder.cpp Convert.cpp Dots.cpp Elementwise.cpp Exponential.cpp Memory.cpp Pairs.cpp Rounding.cpp
  Transpose.cpp Trigonometry.cpp Val.cpp ../cpu/Contraction.cpp ../cpu/ContractionBlocking.cpp
  ../cpu/ContractionDots.cpp ../cpu/ContractionTiles.cpp ../cpu/ContractionWinograd.cpp
  ../cpu/Packing.cpp ../cpu/RegisterTile.cpp
  ../cpu/WinogradTransforms.cpp)
