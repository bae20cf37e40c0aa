#include "passes/fusion/Indexing.h"

#include "dialects/plan/Plan.h"

using namespace mlir;

namespace tj {

Size addressOf(ArrayRef<Size> index, ArrayRef<Size> strides) {
  Size address;
  for (auto [place, stride] : llvm::zip_equal(index, strides))
    address = address + place * stride;
  return address;
}

std::vector<Size> stridesOf(Value value) {
  auto input = value.getDefiningOp<ir::InputOp>();
  return input && input.getStridesAttr() ? input.getStridesAttr().getValue() : denseStrides(ir::shapeOf(value));
}

Index indexInWindow(Operation *op, const Index &index) {
  const Attrs &window = ir::attrsOf(op);
  Index result;
  for (auto [place, start, step] : llvm::zip_equal(index, window.sizes, window.axes))
    result.push_back(start + place * step);
  return result;
}

Size atFirstStep(const Size &size) {
  return size.substitute([](Symbol symbol) { return symbol.kind == Symbol::Kind::Loop ? Size(0) : Size(symbol); });
}

bool isAlwaysBelow(const Size &size, const Size &limit, ArrayRef<Size> extents) {
  bool bounded = size.isKnownNonNegative(); // Which also means that it grows with each index.
  Size highest = size.substitute([&](Symbol symbol) {
    bounded &= symbol.kind != Symbol::Kind::Gathered;
    return symbol.kind == Symbol::Kind::Loop ? extents[symbol.index] - 1 : Size(symbol);
  });
  return bounded && (limit - 1 - highest).isKnownNonNegative();
}

bool isNeverNegative(const Size &size, ArrayRef<Size> extents) {
  Size lowest = size;
  for (int index : IndexSet::in(size))
    if (auto slope = size.coefficientOf(plan::loopSymbol(index)); slope && slope->isConstant() && slope->constant() < 0)
      lowest = lowest + *slope * (extents[index] - 1 - plan::loopIndex(index));
  return lowest.isKnownNonNegative();
}

/// If what the terms leave over never adds up to the divisor, each can be divided by itself.
static std::optional<Size> quotientWithin(const Size &dividend, const Size &divisor, ArrayRef<Size> extents) {
  Size quotient;
  for (Term term : divisor.isConstant() && divisor.constant() > 0 ? dividend.terms() : std::span<const Term>()) {
    term.coefficient /= divisor.constant();
    if (term.coefficient > 0)
      quotient = quotient + Size::fromTerms(0, {term});
  }
  return isAlwaysBelow(dividend - quotient * divisor, divisor, extents) ? std::optional(quotient) : std::nullopt;
}

bool isLinear(const Size &size) {
  return llvm::all_of(IndexSet::in(size), [&](int index) { return size.coefficientOf(plan::loopSymbol(index)); });
}

Size simplifyWithin(const Size &size, ArrayRef<Size> extents) {
  auto isPlain = [](const Term &term) {
    return llvm::all_of(term.factors, [](const Factor &factor) { return factor.kind == Factor::Kind::Symbol; });
  };
  if (llvm::all_of(size.terms(), isPlain))
    return size;
  Size sum = size.constant();
  for (const Term &term : size.terms()) {
    Size product = term.coefficient;
    for (const Factor &factor : term.factors) {
      if (factor.kind == Factor::Kind::Symbol) {
        product = product * Size(factor.symbol);
        continue;
      }
      Size lhs = simplifyWithin(factor.lhs, extents);
      const std::optional<Size> quotient =
          factor.kind == Factor::Kind::FloorDiv ? quotientWithin(lhs, factor.rhs, extents) : std::nullopt;
      product = product * (quotient ? *quotient : combine(factor.kind, lhs, factor.rhs));
    }
    sum = sum + product;
  }
  return sum;
}

std::optional<std::pair<int, Size>> findIndexToSplit(const Size &size, ArrayRef<Size> extents) {
  for (const Term &term : size.terms())
    for (const Factor &factor : term.factors) {
      if (factor.kind != Factor::Kind::FloorDiv)
        continue;
      if (auto inner = findIndexToSplit(factor.lhs, extents))
        return inner;
      for (int index : IndexSet::in(factor.lhs)) {
        std::optional<Size> stride = factor.lhs.coefficientOf(plan::loopSymbol(index));
        std::optional<Size> low = stride ? exactDiv(factor.rhs, *stride) : std::nullopt;
        if (low && low->isKnownNonNegative() && *low != 1 && *low != extents[index] && exactDiv(extents[index], *low))
          return std::pair(index, *low);
      }
    }
  return std::nullopt;
}

Value belowViews(Value value) {
  while (ir::kindOf(value.getDefiningOp()) == OpKind::View)
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value belowReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ir::ReshapeOp>())
    value = reshape->getOperand(0);
  return value;
}

bool IndexSpace::liesBefore(const Index &first, const Index &second) const {
  return llvm::any_of(llvm::zip_equal(first, second), [&](auto places) {
    return isAlwaysBelow(std::get<0>(places), atFirstStep(std::get<1>(places)), extentOf);
  });
}

int IndexSpace::addIndex(const Size &extent) {
  extentOf.push_back(extent);
  return static_cast<int>(extentOf.size()) - 1;
}

Index IndexSpace::spanning(ArrayRef<Size> shape, IndexSet taken) {
  Index index;
  for (const Size &extent : shape) {
    if (extent == 1) {
      index.emplace_back(0);
      continue;
    }
    auto &known = indicesByExtentHash[extent.hash() >> 1]; // DenseMap keeps the highest keys for itself.
    auto *unused = llvm::find_if(known, [&](int other) { return extentOf[other] == extent && !taken.contains(other); });
    int chosen = unused != known.end() ? *unused : known.emplace_back(addIndex(extent));
    taken.insert(chosen);
    index.push_back(plan::loopIndex(chosen));
  }
  return index;
}

Index IndexSpace::operandOfReshape(const Shape &from, const Shape &to, const Index &index) const {
  Index result(from.size(), 0);
  if (elementCount(from) == 0 || elementCount(to) == 0)
    return from.empty() ? result : Index(from.size(), addressOf(index, std::vector<Size>(index.size(), 1)));
  // Runs of axes with equal products are reshaped apart, so an axis that the reshape keeps has its index unchanged.
  std::size_t fromBegin = 0, toBegin = 0;
  for (std::size_t fromEnd = 1; fromEnd <= from.size(); ++fromEnd) {
    ArrayRef<Size> run = ArrayRef(from).slice(fromBegin, fromEnd - fromBegin);
    std::size_t toEnd = toBegin;
    auto toRun = [&] { return ArrayRef(to).slice(toBegin, toEnd - toBegin); };
    while (toEnd < to.size() && (fromEnd == from.size() || elementCount(toRun()) != elementCount(run)))
      ++toEnd;
    if (fromEnd < from.size() && elementCount(toRun()) != elementCount(run))
      continue;
    Size flat = addressOf(ArrayRef(index).slice(toBegin, toEnd - toBegin), denseStrides(toRun()));
    Size outer;
    for (auto [axis, stride] : llvm::enumerate(denseStrides(run))) {
      Size upToAxis = simplifyWithin(floorDiv(flat, stride), extentOf);
      result[fromBegin + axis] = upToAxis - outer * run[axis];
      outer = upToAxis;
    }
    fromBegin = fromEnd;
    toBegin = toEnd;
  }
  return result;
}

Index IndexSpace::operandOfView(Operation *view, const Index &index) const {
  const Shape &from = ir::shapeOf(view->getOperand(0));
  if (isa<ir::ReshapeOp>(view))
    return operandOfReshape(from, ir::shapeOf(view->getResult(0)), index);
  if (isa<ir::SliceOp>(view))
    return indexInWindow(view, index);
  Index result(from.size(), 0);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (isa<ir::TransposeOp>(view))
      result[ir::attrsOf(view).axes[axis]] = index[axis];
    else if (from[axis] != 1)
      result[axis] = index[index.size() - from.size() + axis];
  }
  return result;
}

Index IndexSpace::operandOfReduce(Operation *reduce, const Index &index) {
  Index result = index;
  for (std::int64_t axis : ir::attrsOf(reduce).axes)
    result.insert(result.begin() + axis, spanning(ir::shapeOf(reduce->getOperand(0))[axis], IndexSet::in(result))[0]);
  return result;
}

std::pair<Value, Index> IndexSpace::belowViews(Value value, Index index) const {
  for (; ir::kindOf(value.getDefiningOp()) == OpKind::View; value = value.getDefiningOp()->getOperand(0))
    index = operandOfView(value.getDefiningOp(), index);
  return {value, index};
}

std::optional<std::vector<std::pair<int, Size>>> IndexSpace::digitsOf(const Index &index, const Shape &shape) const {
  Size rest = addressOf(index, denseStrides(shape)), stride = 1;
  std::vector<std::pair<int, Size>> digits;
  for (IndexSet left = IndexSet::in(index); !left.empty(); left = left - IndexSet{digits.back().first}) {
    const int *next = llvm::find_if(left, [&](int i) { return rest.coefficientOf(plan::loopSymbol(i)) == stride; });
    if (next == left.end())
      return std::nullopt;
    digits.emplace_back(*next, stride);
    rest = rest - plan::loopIndex(*next) * stride;
    stride = stride * extentOf[*next];
  }
  if (rest != 0 || stride != elementCount(shape))
    return std::nullopt;
  return digits;
}

} // namespace tj
