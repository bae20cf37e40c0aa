// The settings of `amp.autocast`, which change the precision of ops as they are recorded.
#pragma once

#include "ops/Primitive.h"

namespace tj::frontend {

/// Its settings are part of every call's signature, so no cache or guard can miss a change.
struct Autocast {
  /// This thread's.
  static Autocast &current();

  bool operator==(const Autocast &) const = default;
  std::uint64_t bits() const { return static_cast<int>(low) << 16 | static_cast<int>(high) << 8 | isEnabled; }

  /// The dtypes that an op of Tensors works in, where it would otherwise use `dtype`.
  DType forProduct(DType dtype) const { return isEnabled && (isHalf(dtype) || dtype == DType::F32) ? low : dtype; }
  DType forElementwise(Op op, DType dtype) const;

  bool isEnabled = false;
  DType low = DType::F16, high = DType::F32;
};

} // namespace tj::frontend
