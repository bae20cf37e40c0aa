// Arrays in memory.
#pragma once

#include "frontend/core/Ref.h"
#include "ops/TensorType.h"
#include "tracejit/runtime.h"

#include <algorithm>
#include <cassert>

namespace tj::frontend {

/// Up to `kMaxRank` integers, with no allocation.
class Dims {
public:
  Dims() {} // NOLINT(modernize-use-equals-default): that would zero `values` on the hot path.
  explicit Dims(std::span<const std::int64_t> items) { assign(items); }
  Dims(const Dims &other) { assign(other); }
  Dims &operator=(const Dims &other) { // NOLINT(bugprone-unhandled-self-assignment): harmless.
    assign(other);
    return *this;
  }

  void push(std::int64_t value) {
    assert(count < kMaxRank);
    values[count++] = value;
  }
  int size() const { return count; }
  std::int64_t &operator[](int i) { return values[i]; }
  std::int64_t operator[](int i) const { return values[i]; }
  const std::int64_t *begin() const { return values; }
  const std::int64_t *end() const { return values + count; }
  bool operator==(const Dims &other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

private:
  void assign(std::span<const std::int64_t> items) {
    count = static_cast<int>(items.size());
    for (int i = 0; i < count; ++i)
      values[i] = items[i];
  }

  int count = 0;
  std::int64_t values[kMaxRank];
};

/// Keeps memory alive: a block of the runtime's pool, or another library's array.
///
/// Memory that we own is written only while a single buffer refers to it. So whoever holds a reference can take the
/// storage's identity for a version of its contents.
class Storage : public RefCounted {
public:
  Storage(void *owner, void (*dispose)(void *)) : owner(owner), dispose(dispose) {}
  ~Storage() override { dispose(owner); }

  /// How many arrays over this memory are in the hands of code that we cannot see.
  int loans = 0;

private:
  void *owner;
  void (*dispose)(void *);
};

struct Buffer {
  Ref<Storage> storage; ///< May be null while someone else keeps the memory alive.
  char *data = nullptr;
  DType dtype = DType::F32;
  tj_device device = TJ_HOST;
  Dims shape;
  Dims strides; ///< In elements.

  static Buffer allocate(DType dtype, const Dims &shape, tj_device device = TJ_HOST);
  static Buffer holding(Scalar value);
  /// Takes over the result's memory.
  void adopt(const tj_result &result);
  void setDenseStrides();

  int rank() const { return shape.size(); }
  std::int64_t count() const;
  bool isDense() const;
  /// True if an axis has stride 0, so that several indices name one element.
  bool repeatsElements() const;
  /// Compares bounds only, so two interleaved views overlap.
  bool mayOverlap(const Buffer &other) const;
  bool hasContentsOf(const Buffer &other) const;
  TensorType type() const { return {dtype, Shape(shape.begin(), shape.end())}; }
  tj_tensor describe() const {
    return {data, static_cast<std::int32_t>(dtype), rank(), shape.begin(), strides.begin(), device};
  }
  Scalar firstElement() const;

  Buffer denseCopy() const { return copyTo(device); }
  /// A dense one.
  Buffer copyTo(tj_device place) const;
  /// This buffer if it is there, and else a copy.
  Buffer on(tj_device place) const { return place == device ? *this : copyTo(place); }
  /// `source` has the same type, and does not overlap this.
  void fillFrom(const Buffer &source) const;
};

/// Where an op on values from these two runs: a GPU if either is one. Throws for two GPUs.
tj_device commonDevice(tj_device first, tj_device second);

} // namespace tj::frontend
