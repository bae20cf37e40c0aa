// One rank's part in an exchange among a group. Everything in this folder throws a `Failure`.
#pragma once

#include "tracejit/runtime.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace tj::collectives {

/// The root is the group's first rank. `Send` and `Receive` are between the two ranks of a group.
enum class Kind : std::uint8_t {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  Gather,
  Scatter,
  AllToAll,
  Send,
  Receive,
  Barrier
};
enum class Reduction : std::uint8_t { Sum, Max, Min };

/// Ranks of the job, in the group's order.
using Ranks = std::vector<int>;

struct Collective {
  /// Reads the attributes `kind`, `ranks` and `reduction`, and checks that the tensors suit them on this rank.
  Collective(const tj_call &call, int rankInJob, int jobSize);

  bool reduces() const { return kind <= Kind::ReduceScatter; }
  int size() const { return static_cast<int>(ranks.size()); }

  std::string_view name;
  Kind kind;
  Reduction reduction;
  Ranks ranks;
  /// This rank's place among them.
  int rank;

  /// Null where this rank has none.
  const char *input = nullptr;
  char *output = nullptr;
  /// A complex number is two elements of its real type.
  tj_dtype dtype = TJ_U8;
  /// Of what goes from one rank to one other.
  std::size_t count = 0, bytes = 0;
};

} // namespace tj::collectives
