// Short dot products within each 32-bit lane. The operands are I32 values whose bits are the narrow elements.
#pragma once

#include "passes/emit/Val.h"

namespace tj::emit {

/// I32 `sums` plus four products of an unsigned byte of `a` and a signed byte of `b`.
Val addByteDots(const Val &sums, const Val &a, const Val &b);
/// Those four products alone, for a target with `hasBytePairs`. The bytes of `b` must be from -64 to 64.
Val smallByteDots(const Val &a, const Val &b);
/// Two products of signed 16-bit integers.
Val shortDots(const Val &a, const Val &b);
/// F32 `sums` plus two products of bfloat16, the high halves first. Subnormal numbers count as 0.
Val addBfloatDots(const Val &sums, const Val &a, const Val &b);

/// The low or the high bfloat16 of each lane, as F32.
Val bfloatIn(const Val &words, bool isHigh);
/// Signed bytes from memory, widened into the halves of an I32 value's lanes.
Val asShorts(const Val &bytes);
/// Repeats the two I32 of an I64 scalar over that many lanes.
Val repeatPair(const Val &pair, int lanes);

} // namespace tj::emit
