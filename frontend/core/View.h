// Views: chains of reshapes, transposes, broadcasts and slices, which apply alike to graph values and to memory.
#pragma once

#include "frontend/core/Buffer.h"
#include "frontend/core/Trace.h"

namespace tj::frontend {

/// A view primitive; `Real` or `Imag`; or `Gather`, which stands for a diagonal or for sliding windows. `attrs.type` is
/// the result's type, whichever it is.
struct ViewStep {
  Op op;
  Attrs attrs;

  bool operator==(const ViewStep &) const = default;
};
using View = std::vector<ViewStep>;
using SizeValues = std::function<std::int64_t(Symbol)>;

/// One size may be -1.
ViewStep reshapeStep(Trace &trace, const TensorType &from, Shape shape);
ViewStep transposeStep(const TensorType &from, std::vector<std::int64_t> axes);
ViewStep broadcastStep(Trace &trace, const TensorType &from, Shape shape);
/// Of the last two axes, which have one size.
ViewStep diagonalStep(const TensorType &from);
/// A new last axis runs through each window of this length along the old one.
ViewStep windowsStep(const TensorType &from, const Size &length);

/// One entry of a basic index.
struct IndexItem {
  enum class Kind : std::uint8_t { Integer, Slice, NewAxis, Ellipsis };
  Kind kind;
  std::optional<Size> start = {}; ///< Also the integer.
  std::optional<Size> stop = {};
  std::int64_t step = 1;
};
/// May turn an integer of the user's into a symbol. The last argument is the size of the axis, if it is constant.
using Loosen = std::function<Size(std::int64_t, Symbol::Kind, std::int64_t)>;
View indexView(Trace &trace, const TensorType &from, std::span<const IndexItem> items, const Loosen &loosen = {});

ValueId readThrough(Trace &trace, ValueId base, std::span<const ViewStep> view);
/// `base`, with the elements that the view shows replaced by `value`, which has the view's type.
ValueId writeThrough(Trace &trace, ValueId base, std::span<const ViewStep> view, ValueId value);
/// The stride of one axis after a step that is not a reshape, for sizes of either kind.
template <typename Sizes>
auto strideAfter(const ViewStep &step, int axis, const Sizes &shape, const Sizes &strides, const Sizes &nextShape)
    -> std::remove_cvref_t<decltype(strides[0])> {
  const int rank = static_cast<int>(shape.size()), nextRank = static_cast<int>(nextShape.size());
  switch (step.op) {
  case Op::Transpose:
    return strides[static_cast<int>(step.attrs.axes[axis])];
  case Op::Gather: {
    const bool isDiagonal = nextRank < rank && axis + 1 == nextRank;
    return isDiagonal ? strides[axis] + strides[axis + 1] : strides[std::min(axis, rank - 1)];
  }
  case Op::Broadcast: {
    const int old = axis - (nextRank - rank);
    return old >= 0 && shape[old] == nextShape[axis] ? strides[old] : 0;
  }
  case Op::Slice:
    return nextShape[axis] == 0 || nextShape[axis] == 1 ? strides[axis] : strides[axis] * step.attrs.axes[axis];
  default: // A complex number has two parts.
    return strides[axis] * 2;
  }
}
/// Finds the strides that show an array's elements, of which it has some, in the same order in the shape `to`. False if
/// there are none. `sizes` compares and divides sizes of either kind.
template <typename Sizes, typename Arithmetic>
bool findReshapedStrides(const Sizes &shape, const Sizes &strides, const Sizes &to, Sizes &found, Arithmetic &&sizes) {
  // From the innermost axis out, new axes divide up each run of old axes that has one stride.
  int old = static_cast<int>(shape.size());
  std::remove_cvref_t<decltype(strides[0])> remaining = 1, stride = 1;
  for (int axis = static_cast<int>(to.size()); axis-- > 0;) {
    while (!sizes.divides(to[axis], remaining)) {
      if (old == 0)
        return false;
      if (sizes.isEqual(shape[--old], 1))
        continue;
      if (sizes.isEqual(remaining, 1))
        stride = strides[old];
      else if (!sizes.isEqual(strides[old], stride * remaining))
        return false;
      remaining = remaining * shape[old];
    }
    found[axis] = stride;
    stride = stride * to[axis];
    remaining = sizes.quotient(remaining, to[axis]);
  }
  return true;
}
/// Narrows `buffer` to the view. False if a reshape would need a copy.
bool applyView(Buffer &buffer, std::span<const ViewStep> view, const SizeValues &values = {});
/// As `applyView`, with a copy before each reshape that needs one.
void applyViewOrCopy(Buffer &buffer, std::span<const ViewStep> view, const SizeValues &values = {});
/// True if one of the view's sizes is not computed yet.
bool dependsOnData(const Trace &trace, std::span<const ViewStep> view);
bool isWritable(std::span<const ViewStep> view);

} // namespace tj::frontend
