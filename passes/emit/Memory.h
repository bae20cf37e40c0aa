// Loads and stores inside a kernel.
#pragma once

#include "passes/emit/Val.h"

namespace tj::emit {

/// The address of an element. It need be aligned only to that element.
struct Ptr {
  Builder *builder = nullptr;
  mlir::Value address;
  DType dtype = DType::U8;
  /// Scalars that are loaded or stored here together may move as vectors of up to 16 bytes, aligned to their size.
  bool isAligned = false;

  /// Advances by an I64 number of elements.
  Ptr operator+(const Operand &elements) const;
  Ptr as(DType other) const { return {builder, address, other}; }
  /// The address as an I64.
  Val number() const;
};

Ptr select(const Val &condition, const Ptr &ifTrue, const Ptr &ifFalse);

/// If set, a scalar I64: only that many leading elements are active. The others cannot fault, are not stored,
/// and load as 0. It may be negative or exceed the width.
using Count = std::optional<Val>;

// A bool is a byte in memory, and any but 0 reads as true.

/// Consecutive elements; by default one scalar.
Val load(const Ptr &from, Width width = {}, const Count &count = {});
void store(const Val &value, const Ptr &to, const Count &count = {});

/// Bytes shuffle in one instruction only among so many.
constexpr int kShuffledBytes = 16;
/// The size of the groups within which the lanes of a vector shuffle so.
int shuffledLanes(DType dtype, int lanes);
/// Whether `loadStrided` reads the whole span of a full vector and shuffles it. That pays if each load brings at least
/// two of the elements.
bool loadsByShuffles(std::int64_t stride, int lanes);
/// Elements that lie `stride` apart, which may be any I64. No page outside their span is read.
Val loadStrided(const Ptr &from, const Operand &stride, Width width, const Count &count = {});
void storeStrided(const Val &value, const Ptr &to, const Operand &stride, const Count &count = {});

/// As `loadStrided`, but only where the bool `mask` is true. The other elements cannot fault, and load as 0.
Val loadWhere(const Val &mask, const Ptr &from, const Operand &stride, Width width, const Count &count = {});

/// Elements at I64 `offsets`. A scatter writes in order, so the last of equal offsets wins; or it
/// writes `combine(old, new)`.
Val gather(const Ptr &base, const Val &offsets, const Count &count = {});
void scatter(const Val &value, const Ptr &base, const Val &offsets, const Count &count = {}, Combiner combine = {});

/// Stores a value in a new stack slot.
Ptr spill(const Val &value);

/// Starts to bring a line into the cache of that level. Any address is safe.
void prefetch(const Ptr &address, int level = 1);

} // namespace tj::emit
