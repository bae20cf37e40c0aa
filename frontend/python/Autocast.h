// What changes the precision of ops as they are recorded: `amp.autocast`, and the hook of `quantization`.
#pragma once

#include "frontend/core/Promotion.h"
#include "frontend/python/Objects.h"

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

/// The function that is offered each product of this recording, or null. It is set from inside a traced body and
/// serves no other recorder, so no cached graph can miss it.
py::handle productHook(const Recorder &recorder);
/// Offers it two Tensors, and what multiplies them if that is no matmul. Gives their product, or None.
py::object offerProduct(const Recorder &recorder, py::handle a, py::handle b, py::handle multiply);

} // namespace tj::frontend
