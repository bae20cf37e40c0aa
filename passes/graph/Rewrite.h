// What the graph rewrites share: a terse builder, and a driver.
#pragma once

#include "dialects/tj/Tj.h"

namespace tj {

/// Builds primitives just before one op, with its location.
class GraphBuilder {
public:
  GraphBuilder(mlir::OpBuilder &builder, mlir::Location location) : builder(builder), location(location) {}

  mlir::Value operator()(Op op, mlir::ValueRange operands, Attrs attrs = {}) const {
    return ir::createPrimitive(builder, location, op, operands, std::move(attrs));
  }
  /// A constant with the type of `model`.
  mlir::Value constantLike(mlir::Value model, double value) const {
    return ir::createConstant(builder, location, Scalar::fromDouble(ir::dtypeOf(model), value), ir::shapeOf(model));
  }
  /// A reshape or a broadcast.
  mlir::Value view(Op op, mlir::Value value, Shape shape) const {
    return (*this)(op, value, {.type = {ir::dtypeOf(value), std::move(shape)}});
  }

private:
  mlir::OpBuilder &builder;
  mlir::Location location;
};

/// Gives a value to replace the primitive's result, or null. It builds nothing unless it gives one.
using RewriteRule = std::function<mlir::Value(mlir::Operation *, Op, const GraphBuilder &)>;

/// Applies the folders and `rule` until nothing changes, and drops dead ops. Fusions are left as they are.
void rewriteGreedily(mlir::ModuleOp module, RewriteRule rule);

/// The primitives of all graphs that are not yet in a fusion, in order.
llvm::SmallVector<mlir::Operation *> unfusedPrimitives(mlir::Operation *root);

/// Erases the op of `value` if it is an unused primitive, and so on through its operands.
void eraseIfDead(mlir::Value value);

} // namespace tj
