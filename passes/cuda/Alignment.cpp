#include "passes/cuda/Alignment.h"

#include "passes/cuda/Threads.h"

using namespace mlir;

namespace tj::cuda {

using emit::Val;

static bool differsByThread(const Size &size) {
  bool differs = false;
  size.forEachSymbol(
      [&](Symbol symbol) { differs |= symbol.kind == Symbol::Kind::Loop || symbol.kind == Symbol::Kind::Gathered; });
  return differs;
}

Alignment::Alignment(const KernelBody &body, int index, int longest) {
  std::vector<Size> starts;
  for (Operation &op : body.block()) {
    if (isa<plan::ScanOp>(op) && KernelBody::orderedBy(&op).contains(index))
      return;
    if (!isa<plan::LoadOp, plan::StoreOp>(op) || !body.freeIn(&op).contains(index))
      continue;
    auto load = dyn_cast<plan::LoadOp>(op);
    DType dtype = ir::dtypeOf(load ? op.getResult(0) : op.getOperand(0));
    const std::optional<Size> stride = body.strideOf(&op, index);
    if (!stride || isComplex(dtype) || (load && load.getCondition()))
      return;
    if (*stride != 1)
      continue;
    longest = std::min(longest, kAccessBytes / byteWidth(dtype));
    starts.push_back(KernelBody::addressIn(&op).value_or(0) - plan::loopIndex(index));
    buffers.emplace_back(op.getAttrOfType<IntegerAttr>("buffer").getInt(), dtype);
  }
  if (buffers.empty())
    return;
  starts.push_back(body.extents()[index]);
  for (length = longest; length > 1; length /= 2) {
    multiples.clear();
    for (const Size &start : starts)
      requireMultiple(start);
    if (llvm::none_of(multiples, [&](const Size &size) { return size.isConstant() && size.constant() % length != 0; }))
      return;
  }
}

/// It is enough that, in each term, the factors which all threads share are a multiple.
void Alignment::requireMultiple(const Size &size) {
  Size shared = size.constant();
  for (const Term &term : size.terms()) {
    const Factor &first = term.factors.front();
    Size whole = Size::fromTerms(0, {term});
    if (!differsByThread(whole)) {
      shared = shared + whole;
    } else if (term.factors.size() == 1 && (first.kind == Factor::Kind::Min || first.kind == Factor::Kind::Max)) {
      requireMultiple(first.lhs * term.coefficient);
      requireMultiple(first.rhs * term.coefficient);
    } else {
      Size product = term.coefficient;
      for (const Factor &factor : term.factors)
        if (Size alone = Size::fromTerms(0, {Term{1, {factor}}}); !differsByThread(alone))
          product = product * alone;
      multiples.push_back(product);
    }
  }
  multiples.push_back(shared);
}

Val Alignment::test(emit::Builder &b, loops::ValueEmitter &values) const {
  Val excess = b.index(0);
  for (const Size &size : multiples)
    excess = excess | (values.evaluate(size) & (length - 1));
  for (auto [number, dtype] : buffers)
    excess = excess | (b.buffer(number, dtype).number() & (length * byteWidth(dtype) - 1));
  return excess == 0;
}

} // namespace tj::cuda
