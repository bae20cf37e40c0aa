// The table of primitives, and the shape rule that the recorder and the verifier share.
#pragma once

#include "ops/TensorType.h"

namespace tj {

enum class Op : std::uint8_t {
#define TJ_PRIMITIVE(Name, ...) Name,
#include "ops/Primitives.def"
  // These give a flat graph its structure (see Graph.h). MLIR has block arguments, regions and results for them.
  Input,
  WhileBegin,
  Carry,
  WhileTest,
  WhileEnd,
  IfBegin,
  IfElse,
  IfEnd,
  IfResult,
  CustomCall,
  CallResult,
};

enum class OpKind : std::uint8_t {
  Elementwise,
  Compare,
  Select,
  Cast,
  Source,
  View,
  Reduce,
  Scan,
  Scatter,
  Routine, ///< Runs as a call of prebuilt code, on whole tensors in memory.
  Other,
  Effect,
  Structure
};

/// `Number` is any but bool; `Bits` is bool or an integer.
enum class DTypeClass : std::uint8_t { Any, Number, Float, Integer, Bits };

enum class Trait : std::uint8_t {
  None = 0,
  Complex = 1,   ///< It takes complex numbers if its `DTypeClass` does, and tj-split-complex knows what it means then.
  Exact = 2,     ///< It is elementwise and never rounds, so `check=True` allows it no error.
  Sensitive = 4, ///< 16 bits are too few for it, so `autocast` gives it the high precision.
};

struct OpInfo {
  std::string_view mnemonic;
  OpKind kind;
  int numOperands; ///< -1 if it varies.
  DTypeClass dtypes;
  Trait traits;
  int cost;
};

const OpInfo &infoOf(Op op);
bool hasTrait(Op op, Trait trait);
std::optional<Op> parseOp(std::string_view mnemonic);
bool accepts(DTypeClass dtypes, DType dtype);
/// True if each element of the result depends only on the same element of each operand.
inline bool isPointwise(Op op) { return infoOf(op).kind <= OpKind::Cast; }
/// True if the op checks the indices among its operands: all but the first and, for a scatter, the last.
inline bool checksIndices(Op op) { return op == Op::Gather || infoOf(op).kind == OpKind::Scatter; }
/// True if data can make the op fail the call.
inline bool mayFail(Op op) {
  return checksIndices(op) || op == Op::Require || op == Op::Assert || op == Op::CustomCall;
}
inline bool isAboutComplexParts(Op op) { return op == Op::Complex || op == Op::Real || op == Op::Imag; }
/// The elementwise op that a reduction, a scan or a scatter combines elements with; nothing for any other op, and for
/// the scatter that overwrites.
std::optional<Op> combinerOf(Op op);
/// True for a reduction that gives a place rather than a value.
inline bool findsPlace(Op op) { return op == Op::ArgMax || op == Op::ArgMin; }

enum class Relation : std::uint8_t { Equal, NotEqual, LessEqual };
bool holds(Relation relation, std::int64_t lhs, std::int64_t rhs);
/// "==", "!=" or "<=".
std::string_view nameOf(Relation relation);

/// What an op needs besides its operands. Primitives.def says which fields each reads; the rest stay as they are here.
struct Attrs {
  TensorType type = {};
  std::vector<std::int64_t> axes = {};
  std::vector<Size> sizes = {};
  std::uint64_t bits = 0;
  std::string text = {};

  bool operator==(const Attrs &) const = default;
};

/// `Attrs::bits` of a `Div` of Tensors, for which `y / y` is 1 from level 1.
constexpr std::uint64_t kDivOfTensors = 1;

/// `Attrs::bits` of an `Assert`: the kind of error that it gives.
enum class Assertion : std::uint8_t { User, Index, Value, ZeroDivision, Overflow };

/// The columns in one panel of a `Matmul`'s packed second operand, on every CPU target.
constexpr int kPanelColumns = 16;
/// How many rows of a panel lie interleaved, so that a column's elements of those fill 32 bits. It follows from the
/// operands' types and the number of rows alone, so that all CPUs share their weights.
inline int interleavedRows(DType lhs, DType rhs, const Size &rows) {
  if (lhs == DType::U8 && rhs == DType::I8)
    return 4;
  return lhs == DType::BF16 && exactDiv(rows, 2) ? 2 : 1;
}
/// The groups of a `ScaledMatmul` are multiples of this many rows.
constexpr int kGroupUnit = 32;

/// Of a matmul or a convolution. Beside operands of one type, the passes make those of u8 by i8, and of f32 by weights
/// in 8 or 16 bits.
inline std::optional<DType> productType(DType lhs, DType rhs) {
  if (lhs == DType::U8 && rhs == DType::I8)
    return DType::I32;
  const bool widens = lhs == DType::F32 && (rhs == DType::I8 || isHalf(rhs));
  return lhs == rhs || widens ? std::optional(lhs) : std::nullopt;
}

/// The result's type, or an `Error` that names the op and the types. Bounds that involve symbols are not checked
/// here: whoever builds the graph adds a `Require` for them. An op without a result gives `bool[]`.
TensorType inferType(Op op, std::span<const TensorType *const> operands, const Attrs &attrs);

} // namespace tj
