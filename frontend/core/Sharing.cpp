#include "frontend/core/Sharing.h"

namespace tj::frontend {

void SharingDoubt::settle(Trace &open) const {
  for (const auto &[lhs, rhs, isEqual] : assumptions) {
    bool holds = true;
    if (trace.get() == &open)
      holds = open.expect(isEqual ? Relation::Equal : Relation::NotEqual, lhs, rhs);
    else if (const std::optional<std::int64_t> difference = trace->valueOf(lhs - rhs))
      holds = (*difference == 0) == isEqual;
    if (!holds)
      throw TraceError("whether this write shows in another array depends on data, as a reshape or a ravel gave a view "
                       "or a copy; call `.copy()` on its result");
  }
}

StrideFinder::StrideFinder(Trace &trace, Shape shape, Shape strides)
    : doubt{&trace}, shape(std::move(shape)),
      strides(strides.empty() ? denseStrides(this->shape) : std::move(strides)) {}

bool StrideFinder::isEqual(const Size &lhs, const Size &rhs) {
  const Size left = doubt.trace->resolve(lhs), right = doubt.trace->resolve(rhs);
  if (const std::optional<bool> answer = prove(Relation::Equal, left, right))
    return *answer;
  if (!heedsValues)
    return false;
  doubt.assumptions.push_back({left, right, doubt.trace->valueOf(left - right) == 0});
  return doubt.assumptions.back().isEqual;
}

/// No write can tell what an empty array shares, so that a size is not 0 goes without saying.
bool StrideFinder::isEmpty() {
  return std::ranges::any_of(shape,
                             [&](const Size &size) { return doubt.trace->valueOf(size) == 0 && isEqual(size, 0); });
}

bool StrideFinder::isDense() {
  if (isEmpty())
    return true;
  Size expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && !isEqual(strides[axis], expected) && !isEqual(shape[axis], 1))
      return false;
    expected = expected * shape[axis];
  }
  return true;
}

bool StrideFinder::divides(const Size &part, const Size &whole) {
  return whole == 1 ? isEqual(part, 1) : isEqual(mod(whole, part), 0);
}

Size StrideFinder::quotient(const Size &whole, const Size &part) {
  return exactDiv(whole, part).value_or(floorDiv(whole, part));
}

bool StrideFinder::reshape(const Shape &to) {
  Shape found = denseStrides(to);
  if (strides != denseStrides(shape) && !isEmpty() && !findReshapedStrides(shape, strides, to, found, *this))
    return false;
  shape = to;
  strides = std::move(found);
  return true;
}

bool StrideFinder::follow(std::span<const ViewStep> view) {
  for (const ViewStep &step : view) {
    const Shape &next = step.attrs.type.shape;
    if (step.op != Op::Reshape) {
      Shape moved;
      for (int axis = 0; axis < std::ssize(next); ++axis)
        moved.push_back(strideAfter(step, axis, shape, strides, next));
      shape = next;
      strides = std::move(moved);
      continue;
    }
    // Strides that serve all sizes rest on nothing, and keep their order if a size happens to be 1.
    heedsValues = false;
    const bool servesAllSizes = reshape(next);
    heedsValues = true;
    if (!servesAllSizes && !reshape(next))
      return false;
  }
  return true;
}

static bool hasLostItsPartner(const std::shared_ptr<const SharingDoubt> &doubt) {
  return doubt->isCopy && doubt.use_count() == 1;
}

void rememberDoubt(SharingDoubt doubt, Cell &array, Cell *copy) {
  doubt.isCopy = copy != nullptr;
  if (!copy) // Sizes that happen to be equal never stand in the way of a view.
    std::erase_if(doubt.assumptions, [](const SharingDoubt::Assumption &each) { return !each.isEqual; });
  if (doubt.assumptions.empty())
    return;
  std::erase_if(array.doubts, hasLostItsPartner);
  array.doubts.push_back(std::make_shared<const SharingDoubt>(std::move(doubt)));
  if (copy)
    copy->doubts.push_back(array.doubts.back());
}

void settleDoubts(Cell &cell, Trace &open) {
  for (const auto &doubt : cell.doubts)
    if (!hasLostItsPartner(doubt))
      doubt->settle(open);
  cell.doubts.clear();
}

void settleDoubtsOfViews(Cell &cell, Trace &open) {
  for (const auto &doubt : cell.doubts)
    if (!doubt->isCopy)
      doubt->settle(open);
}

} // namespace tj::frontend
