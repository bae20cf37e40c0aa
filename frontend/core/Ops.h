// Ops as users know them, built from primitives: these settle sizes, and make broadcasts and casts explicit.
#pragma once

#include "frontend/core/Trace.h"
#include "ops/Window.h"

namespace tj::frontend {

/// Throws an error such as "matmul: inner sizes differ: f32[8, 64] and f32[32, 10]".
[[noreturn]] void failOnShapes(const Trace &trace, std::string_view op, std::string_view problem, const TensorType &a,
                               const TensorType &b);

ValueId constant(Trace &trace, Scalar value, Shape shape = {});
ValueId cast(Trace &trace, ValueId value, DType dtype);
/// Makes the graph fail unless all the bools are true.
void assertAll(Trace &trace, ValueId condition, Assertion kind, std::string message);
/// Casts an integer to a narrower type, and makes the graph fail if one does not fit.
ValueId narrow(Trace &trace, ValueId value, DType dtype);
/// The number of elements must be known not to change.
ValueId reshape(Trace &trace, ValueId value, Shape shape);

/// The shape that all of `values` broadcast to.
Shape commonShape(Trace &trace, std::string_view op, std::span<const ValueId> values);
/// Throws unless `from` broadcasts to `shape`. Gives `from` in terms of the sizes of `shape`.
Shape alignForBroadcast(Trace &trace, std::string_view op, const TensorType &from, const Shape &shape);
ValueId broadcastTo(Trace &trace, std::string_view op, ValueId value, const Shape &shape);
/// Drops leading axes of size 1 until at most `rank` are left, as an assignment does.
ValueId dropLeadingOnes(Trace &trace, ValueId value, std::size_t rank);
/// Rewrites the type with sizes that are known to be equal to its own.
ValueId retype(Trace &trace, ValueId value, const Shape &shape);

/// The "sum", "prod", "mean", "max", "min", "any" or "all" over `axes`, which ascend.
ValueId reduce(Trace &trace, std::string_view name, ValueId value, const std::vector<std::int64_t> &axes,
               bool keepsDims);
/// With NumPy's rules for batches and vectors.
ValueId matmul(Trace &trace, ValueId a, ValueId b);
/// An op with windows, which has that many places along their axes. The number of channels must be known to fit.
/// Only a `ConvGradient` needs to be told its `groups`.
ValueId slide(Trace &trace, Op op, std::vector<ValueId> operands, std::span<const Window> windows, Shape places,
              std::int64_t groups);
ValueId concat(Trace &trace, std::vector<ValueId> parts, int axis);
/// Gives them one shape, and returns it.
Shape broadcastIndices(Trace &trace, std::span<ValueId> indices);
/// Indexes the leading axes. The indices broadcast together.
ValueId gather(Trace &trace, ValueId source, std::vector<ValueId> indices);
/// The flat i64 places of the true elements.
ValueId placesOfTrue(Trace &trace, ValueId mask);

} // namespace tj::frontend
