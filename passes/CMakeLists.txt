add_subdirectory(emit)
add_subdirectory(routines)

add_custom_command(
  OUTPUT Passes.inc
  COMMAND llvm-tblgen -gen-searchable-tables "-I$<JOIN:${LLVM_INCLUDE_DIRS},;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/Passes.td -o
          Passes.inc
  DEPENDS Passes.td
  COMMAND_EXPAND_LISTS)

tj_add_mlir_library(
  tj_passes
  Passes.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/Passes.inc
  cpu/Attention.cpp
  cpu/EmitKernels.cpp
  cpu/KernelGradient.cpp
  cpu/LoopEmitter.cpp
  cpu/Schedule.cpp
  cuda/Alignment.cpp
  cuda/Attention.cpp
  cuda/Contraction.cpp
  cuda/EmitKernels.cpp
  cuda/GridEmitter.cpp
  cuda/LibraryProduct.cpp
  cuda/Multipliers.cpp
  cuda/RoutineScratch.cpp
  cuda/Schedule.cpp
  cuda/SharedTile.cpp
  cuda/Sharing.cpp
  cuda/Teams.cpp
  cuda/Threads.cpp
  cuda/TurnRows.cpp
  fusion/FusionPlanner.cpp
  fusion/FusionRules.cpp
  fusion/Indexing.cpp
  fusion/OpClasses.cpp
  fusion/ReductionShape.cpp
  fusion/ValueFacts.cpp
  graph/ComplexMath.cpp
  graph/Dequantized.cpp
  graph/FoldScales.cpp
  graph/FormAttention.cpp
  graph/FormFma.cpp
  graph/Fuse.cpp
  graph/Hoist.cpp
  graph/KnownValues.cpp
  graph/LowerConvGradients.cpp
  graph/MergeProducts.cpp
  graph/NarrowProducts.cpp
  graph/PackKernels.cpp
  graph/Panels.cpp
  graph/PrepareWeights.cpp
  graph/Prune.cpp
  graph/ReduceRowsFirst.cpp
  graph/Rewrite.cpp
  graph/SelectFirst.cpp
  graph/Simplify.cpp
  graph/SinkTransposes.cpp
  graph/SparseUpdates.cpp
  graph/SplitComplex.cpp
  graph/SplitConcat.cpp
  graph/SplitDeepProducts.cpp
  graph/Stabilize.cpp
  graph/Unmask.cpp
  graph/WinogradWeights.cpp
  loops/Accumulator.cpp
  loops/Attention.cpp
  loops/KernelShape.cpp
  loops/Kernels.cpp
  loops/Lanes.cpp
  loops/Scanner.cpp
  loops/Scheduling.cpp
  loops/SweepEmitter.cpp
  loops/ValueEmitter.cpp
  plan/KernelBody.cpp
  plan/KernelBuilder.cpp
  plan/KernelWindows.cpp
  plan/LowerToPlan.cpp
  plan/OutlineKernels.cpp
  plan/PlanMemory.cpp
  plan/RoutineCall.cpp
  plan/SimplifyIndices.cpp
  plan/SplitReductions.cpp)
# std::stable_sort of libstdc++ 12 calls a function that it has itself deprecated.
target_compile_options(tj_passes PRIVATE -Wno-deprecated-declarations)
add_dependencies(tj_passes tj_dialect_headers)
