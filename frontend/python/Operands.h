// Reads the arguments of ops: arrays and numbers, sizes, shapes and axes.
#pragma once

#include "frontend/core/Promotion.h"
#include "frontend/python/Objects.h"

namespace tj::frontend {

class Operand {
public:
  enum class Kind : std::uint8_t { None, Tensor, StandIn, Array, Number, Size };

  Operand() = default;
  /// Its kind is `None` if the object is not something to compute with.
  Operand(py::handle object, Flavor flavor);
  /// Throws instead.
  static Operand require(py::handle object, Flavor flavor);

  /// As a tensor of `dtype`. A number is made with `shape`, and anything else keeps its own.
  ValueId value(Recorder &recorder, DType dtype, const Shape &shape = {}) const;
  /// The value of a real `Number`. An integer must fit.
  Scalar number(DType dtype) const;
  /// A Tensor that holds a `Number`.
  py::object numberAsTensor(DType dtype) const;
  bool isArray() const { return kind == Kind::Tensor || kind == Kind::StandIn || kind == Kind::Array; }

  Kind kind = Kind::None;
  OperandType type = {};
  py::object object;

private:
  void classify();
  /// The parts of a `Number`, as a complex type has them.
  std::array<Scalar, 2> complexParts(DType dtype) const;

  Flavor flavor = Flavor::Tensor;
};

/// The recorder that an op needs. With none, the op can only be one of NumPy's, and must run there.
Recorder &requireRecorder();
/// Holds a new value.
py::object makeResult(Recorder &recorder, ValueId value, Flavor flavor);

/// An int, a symbolic one, or an array of one integer. With a recorder, this is part of an op.
Size parseSize(py::handle object, Recorder *recorder);
/// A sequence of sizes, or a single one.
Shape parseShape(py::handle object, Recorder *recorder);
/// Counts a negative axis from the end.
int parseAxis(py::handle object, int rank);
/// None for all, one axis or several. The result ascends.
std::vector<std::int64_t> parseAxes(py::handle object, int rank);
/// The entries of a subscript.
inline Objects partsOf(py::handle &key) { return PyTuple_Check(key.ptr()) ? itemsOf(key) : Objects(&key.ptr(), 1); }
/// True if the key has only integers, slices, None and an ellipsis.
bool isBasicIndex(py::handle key);
std::vector<IndexItem> parseBasicIndex(py::handle key, Recorder *recorder);

} // namespace tj::frontend
