// NumPy's `reshape` and its kin share memory where the strides allow it, and copy elsewhere. With symbolic sizes the
// answer may differ from call to call. Only a write can tell, so only a write makes the graph depend on it.
#pragma once

#include "frontend/core/Cell.h"
#include "frontend/core/View.h"

namespace tj::frontend {

/// What one such answer took for granted. The array holds it, and so does its copy.
struct SharingDoubt {
  struct Assumption {
    Size lhs, rhs;
    bool isEqual;
  };
  Ref<Trace> trace;
  std::vector<Assumption> assumptions = {};
  bool isCopy = false;

  /// Makes the open trace valid only where the assumptions hold.
  void settle(Trace &open) const;
};

/// Follows symbolic strides through views. A size that depends on data is taken to be unlike any other.
class StrideFinder {
public:
  /// No strides mean dense ones.
  StrideFinder(Trace &trace, Shape shape, Shape strides);

  /// False if a reshape needs a copy.
  bool follow(std::span<const ViewStep> view);
  bool isDense();
  const Shape &sizes() const { return shape; }
  const Shape &steps() const { return strides; }

  bool isEqual(const Size &lhs, const Size &rhs);
  bool divides(const Size &part, const Size &whole);
  static Size quotient(const Size &whole, const Size &part);

  /// What the answers so far rest on.
  SharingDoubt doubt;

private:
  bool isEmpty();
  bool reshape(const Shape &to);

  Shape shape, strides;
  bool heedsValues = true;
};

/// `copy` is null if the array was shared.
void rememberDoubt(SharingDoubt doubt, Cell &array, Cell *copy);
/// For a cell that is about to change.
void settleDoubts(Cell &cell, Trace &open);
/// For an argument that a result shows. Files share nothing, so those of copies are left open.
void settleDoubtsOfViews(Cell &cell, Trace &open);

} // namespace tj::frontend
