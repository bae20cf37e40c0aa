// A call of a function in a shared library, and how a `CustomCall` node's `Attrs` hold it.
#pragma once

#include "ops/Primitive.h"

#include <map>
#include <variant>

namespace tj {

struct CustomCall {
  using Attribute = std::variant<std::vector<std::int64_t>, std::vector<double>, std::string>;

  std::string library;
  /// The functions that take the host's memory and a GPU's. One of them may be empty.
  std::string symbol, gpuSymbol;
  /// A pure call may be dropped, repeated, or merged with an equal one.
  bool isPure = false;
  std::map<std::string, Attribute> attributes = {};
  std::vector<TensorType> results = {};

  /// No text may hold a zero byte.
  Attrs pack() const;
  static CustomCall unpack(const Attrs &attrs);
};

/// True for a node that must run exactly once, in its place.
inline bool hasEffects(Op op, const Attrs &attrs) { return op == Op::CustomCall && attrs.bits == 0; }

} // namespace tj
