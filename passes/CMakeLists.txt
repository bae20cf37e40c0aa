add_subdirectory(emit)
add_subdirectory(routines)

tj_add_mlir_library(
  tj_passes
  Passes.cpp
  cpu/Accumulator.cpp
  cpu/EmitKernels.cpp
  cpu/KernelShape.cpp
  cpu/LoopEmitter.cpp
  cpu/Scanner.cpp
  cpu/Schedule.cpp
  cpu/ValueEmitter.cpp
  fusion/Fuse.cpp
  fusion/FusionPlanner.cpp
  fusion/Indexing.cpp
  fusion/ValueFacts.cpp
  graph/ComplexMath.cpp
  graph/FormFma.cpp
  graph/Hoist.cpp
  graph/PrepareWeights.cpp
  graph/Prune.cpp
  graph/Rewrite.cpp
  graph/Simplify.cpp
  graph/SplitComplex.cpp
  graph/SplitConcat.cpp
  graph/Stabilize.cpp
  graph/Unmask.cpp
  plan/KernelBody.cpp
  plan/KernelBuilder.cpp
  plan/LowerToPlan.cpp
  plan/OutlineKernels.cpp
  plan/PlanMemory.cpp
  plan/RoutineCall.cpp
  plan/SimplifyIndices.cpp
  plan/SplitReductions.cpp)
# std::stable_sort of libstdc++ 12 calls a function that it has itself deprecated.
target_compile_options(tj_passes PRIVATE -Wno-deprecated-declarations)
add_dependencies(tj_passes tj_dialect_headers)
