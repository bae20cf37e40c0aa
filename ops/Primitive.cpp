#include "ops/Primitive.h"

#include <iterator>

namespace tj {

using enum Trait;

static constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

static constexpr OpInfo kOps[] = {
#define TJ_PRIMITIVE(Name, mnemonic, kind, operands, dtypes, traits, cost, summary)                                    \
  {mnemonic, OpKind::kind, operands, DTypeClass::dtypes, traits, cost},
#include "ops/Primitives.def"
    {"input", OpKind::Structure, 0, DTypeClass::Any, None, 0},
    {"while_begin", OpKind::Structure, 0, DTypeClass::Any, None, 0},
    {"carry", OpKind::Structure, 1, DTypeClass::Any, None, 0},
    {"while_test", OpKind::Structure, 1, DTypeClass::Any, None, 0},
    {"while_end", OpKind::Structure, -1, DTypeClass::Any, None, 0},
    {"if_begin", OpKind::Structure, 1, DTypeClass::Any, None, 0},
    {"if_else", OpKind::Structure, -1, DTypeClass::Any, None, 0},
    {"if_end", OpKind::Structure, -1, DTypeClass::Any, None, 0},
    {"if_result", OpKind::Structure, 0, DTypeClass::Any, None, 0},
    {"custom_call", OpKind::Structure, -1, DTypeClass::Any, None, 0},
    {"call_result", OpKind::Structure, 1, DTypeClass::Any, None, 0},
};

const OpInfo &infoOf(Op op) { return kOps[static_cast<int>(op)]; }

bool hasTrait(Op op, Trait trait) { return (infoOf(op).traits | trait) == infoOf(op).traits; }

std::optional<Op> parseOp(std::string_view mnemonic) {
  for (std::size_t i = 0; i < std::size(kOps); ++i)
    if (kOps[i].mnemonic == mnemonic)
      return static_cast<Op>(i);
  return std::nullopt;
}

bool accepts(DTypeClass dtypes, DType dtype) {
  switch (dtypes) {
  case DTypeClass::Any:
    return true;
  case DTypeClass::Number:
    return dtype != DType::Bool;
  case DTypeClass::Float:
    return isFloat(realOf(dtype));
  case DTypeClass::Integer:
    return isInteger(dtype);
  case DTypeClass::Bits:
    return dtype == DType::Bool || isInteger(dtype);
  }
  return false;
}

std::optional<Op> combinerOf(Op op) {
  switch (op) {
  case Op::ReduceSum:
  case Op::CumSum:
  case Op::ScatterAdd:
    return Op::Add;
  case Op::ReduceProd:
  case Op::CumProd:
  case Op::ScatterMul:
    return Op::Mul;
  case Op::ReduceMax:
  case Op::ArgMax:
  case Op::CumMax:
  case Op::ScatterMax:
    return Op::Max;
  case Op::ReduceMin:
  case Op::ArgMin:
  case Op::CumMin:
  case Op::ScatterMin:
    return Op::Min;
  default:
    return std::nullopt;
  }
}

bool holds(Relation relation, std::int64_t lhs, std::int64_t rhs) {
  if (relation == Relation::LessEqual)
    return lhs <= rhs;
  return (lhs == rhs) == (relation == Relation::Equal);
}

std::string_view nameOf(Relation relation) {
  constexpr std::string_view kNames[] = {"==", "!=", "<="};
  return kNames[static_cast<int>(relation)];
}

} // namespace tj
