// The function that a `CustomCall` step names.
#pragma once

#include "runtime/format/Schema_generated.h"
#include "tracejit/runtime.h"

#include <span>

namespace tj::runtime {

/// Everything here throws a `Failure`.
class Callee {
public:
  /// Opens the library for good, as a function may leave threads or handlers behind.
  explicit Callee(const format::CustomCallT &step);

  /// The step's inputs and outputs in one call, and the sizes that they point to.
  struct Operands {
    std::vector<tj_tensor> tensors;
    std::vector<std::int64_t> sizes;
  };
  /// `spaces` has the blocks of each `format::Space`.
  Operands locate(void *const *const *spaces, const std::int64_t *slots) const;
  /// The tensors are on `device`.
  void invoke(std::span<tj_tensor> tensors, tj_device device, tj_stream stream) const;

  const format::CustomCallT &step;

private:
  tj_custom_fn function;
  std::vector<tj_attribute> attributes;
};

} // namespace tj::runtime
