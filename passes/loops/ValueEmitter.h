// Emits the ops of a kernel in index notation that need no loop of their own, and remembers what is computed where.
#pragma once

#include "passes/loops/Lanes.h"
#include "passes/plan/KernelBody.h"

#include <deque>

namespace tj::loops {

class ValueEmitter {
public:
  ValueEmitter(emit::Builder &b, const KernelBody &body);

  /// While it lives, `indices` have these values. What is emitted meanwhile is forgotten with it.
  class Scope {
  public:
    Scope(ValueEmitter &owner, llvm::ArrayRef<int> indices, llvm::ArrayRef<emit::Val> values,
          std::optional<Lanes> lanes = {});
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    ValueEmitter &owner;
    std::optional<Lanes> outerLanes;
  };

  IndexSet boundIndices() const;
  const std::optional<Lanes> &lanes() const { return currentLanes; }
  /// One lane unless the value varies with the vector index.
  emit::Width widthOf(mlir::Value value) const;

  /// Null if the value is not yet computed for the current indices.
  const emit::Val *find(mlir::Value value) const;
  const emit::Val &get(mlir::Value value) const;
  void define(mlir::Value value, emit::Val computed) { frames.back().values[value] = std::move(computed); }

  /// A pointwise op, a load, a store or the like. Its operands must be computed.
  void emit(mlir::Operation *op);
  /// With its operands.
  void call(plan::CallOp op);
  /// For the first lane.
  emit::Val evaluate(const Size &size) { return evaluate(size, /*perLane=*/false); }

  /// Where stages lie, and what a routine is given. At first the builder's.
  void setScratch(const emit::Ptr &memory) { scratch = memory; }
  /// Gives a stage its place: `offset` bytes into the scratch memory, with these strides for its indices.
  void placeStage(plan::StageOp stage, const Size &offset, const Size &address);
  /// Writes the stage's operand for the current indices. A stage with no place stays in registers, so its whole row
  /// must be the current lanes.
  void keep(plan::StageOp stage);

  /// True for a stage of a load, or a store of a stage, that runs along rows of memory while the lanes run across them.
  bool isTransposition(mlir::Operation *op) const;
  /// Emits such an op whole, loop included.
  void transpose(mlir::Operation *op);

  /// Runs `emitBody` unless an index into an empty axis makes the kernel fail at once, and returns the status.
  void finish(llvm::function_ref<void()> emitBody);

private:
  struct Frame {
    llvm::SmallDenseMap<int, emit::Val, 2> indices;
    llvm::DenseMap<mlir::Value, emit::Val> values;
  };
  struct Stage {
    Size offset, address;
  };

  emit::Val evaluate(const Size &size, bool perLane);
  emit::Val evaluate(const Factor &factor, bool perLane);
  emit::Ptr addressOf(const emit::Ptr &base, const Size &address);
  bool variesByLane(mlir::Operation *op) const;
  emit::Val load(plan::LoadOp op);
  emit::Val nonNegative(plan::NonNegativeOp op);
  void store(plan::StoreOp op);
  emit::Ptr addressInStage(plan::StageOp stage);
  emit::Val recall(plan::RecallOp op);
  emit::Val checkIndex(plan::CheckIndexOp op);

  emit::Builder &b;
  const KernelBody &body;
  std::deque<Frame> frames;
  std::optional<Lanes> currentLanes;
  llvm::DenseMap<std::int32_t, plan::CheckIndexOp> checks;
  llvm::DenseMap<mlir::Operation *, Stage> stages;
  llvm::DenseMap<mlir::Operation *, emit::Val> inRegisters;
  emit::Ptr scratch, status;
};

} // namespace tj::loops
