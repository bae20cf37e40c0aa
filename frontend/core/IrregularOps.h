// Ops that scan, scatter or order elements, built from primitives as those of Ops.h are.
#pragma once

#include "frontend/core/Trace.h"

namespace tj::frontend {

/// The running "sum", "prod", "max" or "min".
ValueId accumulate(Trace &trace, std::string_view name, ValueId value, int axis);
/// The first place of the "max" or "min", or of a NaN, among `axes`, which ascend. It is an i32 where that surely fits.
ValueId placeOfExtreme(Trace &trace, std::string_view name, ValueId value, const std::vector<std::int64_t> &axes);
/// `target`, once the elements that `gather` would read are "set" to `values`, or combined with them by "add", "mul",
/// "max" or "min". The values broadcast.
ValueId scatter(Trace &trace, std::string_view name, ValueId target, std::vector<ValueId> indices, ValueId values);

/// The first `count` of each row in order, or their places. `count` is clamped to the row.
ValueId sortRows(Trace &trace, ValueId value, const std::optional<Size> &count, bool isDescending, bool givesPlaces);
ValueId searchSorted(Trace &trace, ValueId table, ValueId values, bool isRight);
/// Which of the [N, 4] boxes, best first, survive non-maximum suppression.
ValueId suppressOverlaps(Trace &trace, ValueId boxes, ValueId threshold, const Size &limit);

} // namespace tj::frontend
