// Finds the keys that a mask hides from a whole band of queries, so that an attention can leave them out.
#pragma once

#include "passes/emit/Builder.h"
#include "passes/plan/KernelBody.h"

namespace tj::cpu {

enum class Masking : std::uint8_t {
  None,
  /// Something is added to the scores, which must be computed to see its effect.
  Added,
  /// The mask replaces scores, and a NaN among the others reaches its logit. So with NaN for all scores, a logit that
  /// is a number is the true one.
  Selected,
};

/// Of an attention whose keys have the index `key`.
Masking maskingOf(const KernelBody &body, mlir::Value scores, int key);

struct KeyRange {
  emit::Val begin, end;
};

struct SeenKeys {
  KeyRange range;
  /// No logit outside the range is higher, or NaN.
  emit::Val ceiling;
};

/// Gives one vector of logits, from a row of the band and a key on.
using LogitProbe = llvm::function_ref<emit::Val(const emit::Val &row, const emit::Val &key)>;

/// Drops whole `unit`s of keys from both ends, as long as all their logits look masked.
SeenKeys findSeenKeys(const emit::Val &rows, const emit::Val &keys, int unit, DType dtype, LogitProbe probe);

/// True if the weights outside the range are exactly 0 for a row whose highest logit within it is `highest`.
emit::Val weighsNothingElse(const SeenKeys &seen, const emit::Val &highest);

} // namespace tj::cpu
