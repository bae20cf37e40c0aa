// What a traced function has learned from its calls so far, and the code compiled for them.
#pragma once

#include "frontend/core/Cell.h"
#include "frontend/core/Program.h"

#include <unordered_map>
#include <unordered_set>

namespace tj::frontend {

/// Which sizes of the arguments are symbols.
enum class ShapePolicy : std::uint8_t { Static, Changed, All };

struct Settings {
  compiler::Options compiler;
  Instruments instruments;
  ShapePolicy shapes = ShapePolicy::Changed;
  bool forbidsReads = false; ///< `symbolic=True`.
  bool capturesConstants = false;
  /// An eager op: it has no source lines, so that all its callers share one graph.
  bool isEager = false;
  /// The first argument is a method's `self`, which is captured state whatever its class.
  bool takesSelf = false;
  /// Whether captured Tensors are taken to stay as they are, until they are seen to change.
  bool findsWeights = true;
  /// Whether a backward pass computes values again, rather than keep them.
  bool recomputes = false;
};

class History {
public:
  /// Notes the number seen at a place in the code. True from the first time that it differs.
  bool keepsChanging(std::uint64_t place, std::uint64_t bits);
  /// A copy of the array. If it equals the copy last made for this place, that one serves, and may be a weight.
  /// One that `isReused` for other contents is not kept for that.
  std::pair<Ref<Cell>, bool> snapshot(std::uint64_t place, const Buffer &array, bool isReused);

  Ref<Program> find(const Hash &key);
  void insert(const Hash &key, Ref<Program> program);

  /// Adds a line to `explain()`, once.
  void note(std::string line);
  const std::vector<std::string> &notes() const { return lines; }

  Settings settings;
  /// Weights that changed too often, by their graph and place.
  std::unordered_set<Hash> restlessInputs;
  std::int64_t compiles = 0;
  /// The nodes in the latest call's last trace. The next call is likely to need room for as many.
  std::size_t latestSize = 0;
  /// A call has unrolled a long loop. With other sizes, its numbers would not line up with those seen so far.
  bool hasLongLoop = false;

private:
  struct Sighting {
    std::uint64_t bits = 0;
    Ref<Cell> array = {};
    bool hasChanged = false;
  };
  std::pair<Sighting &, bool> sightingAt(std::uint64_t place);

  std::unordered_map<std::uint64_t, Sighting> sightings;
  std::unordered_map<Hash, Ref<Program>> programs;
  std::uint64_t clock = 0;
  std::vector<std::string> lines;
};

} // namespace tj::frontend
