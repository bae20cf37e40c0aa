// A set of loop indices, by number.
#pragma once

#include "ops/Size.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace tj {

class IndexSet {
public:
  IndexSet() = default;
  IndexSet(std::initializer_list<int> indices) {
    for (int index : indices)
      insert(index);
  }
  /// The loop indices that occur in the sizes.
  static IndexSet in(llvm::ArrayRef<Size> sizes) {
    IndexSet set;
    for (const Size &size : sizes)
      size.forEachSymbol([&](Symbol symbol) {
        if (symbol.kind == Symbol::Kind::Loop)
          set.insert(symbol.index);
      });
    return set;
  }

  const int *begin() const { return members.begin(); }
  const int *end() const { return members.end(); }
  bool empty() const { return members.empty(); }
  int size() const { return static_cast<int>(members.size()); }
  bool contains(int index) const { return llvm::is_contained(members, index); }
  bool includes(const IndexSet &other) const { return std::ranges::includes(members, other.members); }
  bool intersects(const IndexSet &other) const { return !(*this & other).empty(); }
  std::vector<Size> symbols() const {
    std::vector<Size> result;
    for (int index : members)
      result.emplace_back(Symbol{Symbol::Kind::Loop, index});
    return result;
  }

  void insert(int index) {
    if (!contains(index))
      members.insert(llvm::lower_bound(members, index), index);
  }
  IndexSet &operator|=(const IndexSet &other) {
    for (int index : other)
      insert(index);
    return *this;
  }
  friend IndexSet operator|(IndexSet a, const IndexSet &b) { return a |= b; }
  friend IndexSet operator-(IndexSet a, const IndexSet &b) {
    llvm::erase_if(a.members, [&](int index) { return b.contains(index); });
    return a;
  }
  friend IndexSet operator&(const IndexSet &a, const IndexSet &b) { return a - (a - b); }
  bool operator==(const IndexSet &other) const { return members == other.members; }

private:
  llvm::SmallVector<int, 6> members; ///< Ascending.
};

} // namespace tj
