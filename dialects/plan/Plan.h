// The plan dialect.
#pragma once

#include "dialects/tj/Tj.h"

#include "dialects/plan/PlanDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/PlanTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.h.inc"

namespace tj::plan {

inline const TensorType &contentsOf(mlir::Value buffer) { return mlir::cast<BufferType>(buffer.getType()).getTensor(); }

inline Symbol loopSymbol(int index) { return {Symbol::Kind::Loop, index}; }
inline Size loopIndex(int index) { return Size(loopSymbol(index)); }

} // namespace tj::plan
