#include "runtime/cuda/TimingCache.h"

#include "runtime/base/Failure.h"
#include "runtime/base/Files.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <sstream>
#include <vector>

namespace tj::runtime::cuda {
namespace {

constexpr std::string_view kTimingsHeading = "tracejit timing cache 1";

struct Timings {
  std::mutex mutex;
  std::map<std::string, Timing> byKey;
};

Timings &timings() {
  static auto &all = *new Timings;
  return all;
}

} // namespace

std::optional<Timing> findTiming(const std::string &key) {
  std::lock_guard guard(timings().mutex);
  auto found = timings().byKey.find(key);
  return found == timings().byKey.end() ? std::nullopt : std::optional(found->second);
}

void addTiming(const std::string &key, Timing timing) {
  std::lock_guard guard(timings().mutex);
  Timing &known = timings().byKey.try_emplace(key, timing).first->second;
  known = {std::min(known.generated, timing.generated), std::min(known.library, timing.library)};
}

void saveTimings(const std::string &path) {
  std::string text = concat(kTimingsHeading, "\n");
  for (std::lock_guard guard(timings().mutex); const auto &[key, timing] : timings().byKey)
    text += concat(key, "\t", timing.generated, "\t", timing.library, "\n");
  AtomicFile file(path);
  file.write({reinterpret_cast<const std::uint8_t *>(text.data()), text.size()});
  file.commit();
}

void loadTimings(const std::string &path) {
  const Mapping file = Mapping::ofFile(path);
  std::string_view text(reinterpret_cast<const char *>(file.bytes().data()), file.bytes().size());
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF"; text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  std::istringstream lines(std::string(text.starts_with(kTimingsHeading) ? text : ""));
  std::string line;
  if (!std::getline(lines, line) || line.substr(0, line.find('\r')) != kTimingsHeading)
    fail(TJ_ERROR_FOREIGN_FILE, path, ": this is no timing cache: its first line must be '", kTimingsHeading, "'");
  std::vector<std::pair<std::string, Timing>> entries;
  for (int number = 2; std::getline(lines, line); ++number) {
    std::istringstream fields(line);
    std::string key, rest;
    Timing timing = {};
    if (!std::getline(fields >> std::ws, key, '\t'))
      continue;
    if (!(fields >> timing.generated >> timing.library) || fields >> rest)
      fail(TJ_ERROR_CORRUPT, path, ":", number, ": expected a key and two times, with tabs between them");
    entries.emplace_back(key, timing);
  }
  for (const auto &[key, timing] : entries)
    addTiming(key, timing);
}

void clearTimings() {
  std::lock_guard guard(timings().mutex);
  timings().byKey.clear();
}

} // namespace tj::runtime::cuda
