// Matches the command line's `NAME=VALUE` items with a graph's inputs or outputs. A mismatch throws
// `std::runtime_error`.
#pragma once

#include "tools/tj-run/Array.h"

#include <span>

namespace tj::tools {

/// One for each port.
using Arrays = std::vector<std::optional<Array>>;

class Ports {
public:
  Ports(std::span<const tj_tensor_info> infos, std::string role);

  /// The value, if any, that the items give each port. One without a name takes the first free place.
  std::vector<std::optional<std::string>> assign(const std::vector<std::string> &items) const;
  /// The same for the arrays in files. An archive without a name gives all of its own, by their names.
  Arrays read(const std::vector<std::string> &items) const;
  /// Such as "x: f32[batch, 3]".
  std::string describe(std::size_t index) const;

  const std::span<const tj_tensor_info> infos;
  /// A tensor without a name answers to its position.
  std::vector<std::string> names;

private:
  template <typename T> std::vector<std::optional<T>> place(std::vector<std::pair<std::string, T>> values) const;
  std::pair<std::string, std::string> split(const std::string &item) const;

  std::string role;
};

/// Fills in each input that has a shape such as "8x3" and, if `fillsAll`, any other that is missing. There a dynamic
/// size is as in the other inputs, or else the one that the first profile is tuned for.
void addRandomInputs(const tj_graph_info &info, const Ports &ports, const std::vector<std::string> &shapes,
                     bool fillsAll, std::uint64_t seed, Arrays &inputs);

} // namespace tj::tools
