// Emits one kernel: an `llvm.func` with the kernel ABI and arith, scf, vector and llvm ops inside.
#pragma once

#include "passes/Target.h"
#include "passes/emit/Memory.h"
#include "passes/emit/Val.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"

namespace tj::emit {

struct ArgumentCounts {
  int buffers = 0, sizes = 0;
};

class Builder {
public:
  /// Creates `i32 name(ptr buffers, ptr sizes, i64 begin, i64 end, ptr scratch)` where `at` points, and starts its
  /// body. For a GPU it is `void tj_kernel(ptr status, ptr scratch, ptr buffer..., i64 size...)`, by `counts`.
  Builder(mlir::OpBuilder at, mlir::Location location, llvm::StringRef name, const Target &target,
          ArgumentCounts counts = {});
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;

  const Target &target() const { return machine; }
  mlir::LLVM::LLVMFuncOp function() const { return kernel; }
  /// Of the ops emitted from now on.
  void setLocation(mlir::Location location) { currentLocation = location; }

  // The arguments. Buffers and sizes are loaded once, at the kernel's entry.
  Ptr buffer(int index, DType dtype);
  Val size(int index);
  /// Only on a GPU: adds an I64 after all others.
  Val appendArgument();
  /// These two only on a CPU.
  Val begin();
  Val end();
  /// 64-byte aligned.
  Ptr scratch(DType dtype);
  /// Ends the kernel, outside any loop or branch, with an I32 status.
  void finish(const Operand &status = 0);

  // Constants are shared, and live at the kernel's entry.
  Val constant(Scalar value, Width width = {});
  Val constant(DType dtype, const Operand &number, Width width = {});
  Val index(std::int64_t value) { return constant(DType::I64, value); }
  /// 0, 1, 2 and so on through the lanes and then the parts.
  Val iota(DType dtype, Width width);
  /// True for the first `count` elements. It is cheapest to use on values of `dtype`.
  Val firstLanes(const Val &count, Width width, DType dtype = DType::F32);
  /// Uninitialized memory that lasts for the whole call, aligned to a vector.
  Ptr stackSlot(DType dtype, std::int64_t count = 1);

  // Control flow. Bounds are I64, steps are positive and conditions are scalar bools. A carried value keeps its first
  // width, and what a body yields is broadcast to it. A body known to run never or once is dropped or inlined.
  using LoopBody = llvm::function_ref<Vals(const Val &index, llvm::ArrayRef<Val> carried)>;
  Vals forLoop(const Operand &begin, const Operand &end, const Operand &step, llvm::ArrayRef<Val> initial,
               LoopBody body);
  void forLoop(const Operand &begin, const Operand &end, const Operand &step,
               llvm::function_ref<void(const Val &index)> body);
  Vals whileLoop(llvm::ArrayRef<Val> initial, llvm::function_ref<Val(llvm::ArrayRef<Val>)> condition,
                 llvm::function_ref<Vals(llvm::ArrayRef<Val>)> body);
  Vals ifElse(const Val &condition, llvm::function_ref<Vals()> ifTrue, llvm::function_ref<Vals()> ifFalse);
  void ifThen(const Val &condition, llvm::function_ref<void()> ifTrue, llvm::function_ref<void()> ifFalse = {});
  /// Tells LLVM that `condition` is seldom true, so that it spills and lays out code for the other case.
  Val unlikely(const Val &condition);

  // For operations that Val.h lacks.
  template <typename OpT, typename... Args> OpT create(Args &&...args) {
    return OpT::create(ops, currentLocation, std::forward<Args>(args)...);
  }
  /// The type in registers.
  mlir::Type typeOf(DType dtype, int lanes = 1);
  /// Broadcasts the operands to one width, and calls `emitPart` with the result's type for each part of them.
  Val map(DType result, llvm::ArrayRef<Val> operands,
          llvm::function_ref<mlir::Value(mlir::Type, llvm::ArrayRef<mlir::Value>)> emitPart);
  /// `map` for an op that is built from its result's type and its operands.
  template <typename OpT> Val map(DType result, llvm::ArrayRef<Val> operands) {
    return map(result, operands, [&](mlir::Type type, llvm::ArrayRef<mlir::Value> parts) {
      return create<OpT>(mlir::TypeRange(type), mlir::ValueRange(parts))->getResult(0);
    });
  }
  /// A vector of copies of a scalar, made once, right after that scalar.
  mlir::Value splat(mlir::Value scalar, int lanes);
  /// The bits of each element of a constant that this builder made.
  std::optional<std::uint64_t> constantBits(mlir::Value value) const;

private:
  mlir::Value splatConstant(mlir::Type type, std::uint64_t bits);
  mlir::Value loadArgument(int argument, int index, mlir::Type type);
  /// Runs `emit` with the insertion point after all that was put at the entry so far.
  mlir::Value atEntry(llvm::function_ref<mlir::Value()> emit);
  Vals valsLike(llvm::ArrayRef<Val> models, mlir::ValueRange values);

  const Target &machine;
  ArgumentCounts counts;
  mlir::OpBuilder ops;
  mlir::Location currentLocation;
  mlir::LLVM::LLVMFuncOp kernel;
  mlir::Operation *lastAtEntry = nullptr;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  llvm::DenseMap<mlir::Value, std::uint64_t> bitsOfConstant;
  llvm::DenseMap<std::pair<mlir::Value, int>, mlir::Value> splats;
  llvm::DenseMap<std::pair<int, int>, mlir::Value> arguments;
};

/// The width that the values are broadcast to when they meet.
Width commonWidth(llvm::ArrayRef<Val> values);

} // namespace tj::emit
