// NumPy lays out a result as its operands are. That decides which reshapes share writes, and keeps loops contiguous.
#pragma once

#include "frontend/python/Operands.h"

namespace tj::frontend {

/// Axes from the one with the longest stride to the one with the shortest. Empty for row-major order.
using MemoryOrder = std::vector<std::int64_t>;

/// Of an elementwise result of these operands.
MemoryOrder memoryOrderOf(std::span<const Operand> operands);
/// Of what is left after a reduction that drops the ascending `axes`.
MemoryOrder withoutAxes(const MemoryOrder &order, std::span<const std::int64_t> axes);

/// A stand-in for a new array with this order, or a scalar.
py::object makeResult(Recorder &recorder, ValueId value, const MemoryOrder &order);

} // namespace tj::frontend
