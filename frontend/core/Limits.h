// Bounds on one graph. Beyond them, a compile would run out of memory or of stack.
#pragma once

#include "frontend/core/Trace.h"

namespace tj::frontend {

constexpr ValueId kMaxGraphOps = 1'000'000;
/// A file can hold about 120 levels.
constexpr std::size_t kMaxOpenRegions = 64;

inline void refuseIfTooLong(const Trace &trace) {
  if (trace.size() > kMaxGraphOps)
    throw TraceError("a graph that cannot be split has more than " + std::to_string(kMaxGraphOps) +
                     " ops; write its loop with F.scan or F.while_loop");
}

inline Trace &withRoomForRegion(Trace &trace) {
  if (trace.openRegions.size() >= kMaxOpenRegions)
    throw TraceError("loops and branches are nested more than " + std::to_string(kMaxOpenRegions) + " deep");
  return trace;
}

/// A formula that feeds on itself, as `n = n * 3 % 7` does, doubles in each round. So a long one is replaced by its
/// value, or if that depends on data, by a symbol of its own.
inline Size keptShort(Trace &trace, const Size &size, Symbol::Kind kind) {
  constexpr int kMaxSymbols = 64;
  int symbols = 0;
  size.forEachSymbol([&](Symbol) { ++symbols; });
  if (symbols <= kMaxSymbols)
    return size;
  if (trace.valueOf(size))
    return trace.fix(size);
  return trace.bind(trace.add(Op::SizeValue, {}, {.type = {DType::I64, {}}, .sizes = {size}}), kind, std::nullopt);
}

} // namespace tj::frontend
