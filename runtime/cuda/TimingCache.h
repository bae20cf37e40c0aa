// What the process has learned of the tactics for each kind of product. Thread-safe; throws a `Failure`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tj::runtime::cuda {

/// Nanoseconds.
struct Timing {
  std::uint64_t generated;
  /// 0 if the library has no kernel for the product, or gave another result.
  std::uint64_t library;
};

/// A key is one line of text with no tab.
std::optional<Timing> findTiming(const std::string &key);
/// With an earlier one for the key, the better time of each tactic stands, and a library that has failed stays out.
void addTiming(const std::string &key, Timing timing);

void saveTimings(const std::string &path);
/// Adds all of the file's, or none.
void loadTimings(const std::string &path);
void clearTimings();

} // namespace tj::runtime::cuda
