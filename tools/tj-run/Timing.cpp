#include "tools/tj-run/Timing.h"

#include "tools/Text.h"
#include "tools/tj-run/Npz.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <numeric>
#include <span>

namespace tj::tools {
namespace {

std::uint64_t nanosecondsNow() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Calls through the C API, with nothing else to pay for.
class Caller {
public:
  Caller(const tracejit::Graph &graph, const std::vector<tracejit::Tensor> &tensors)
      : graph(graph.get()), results(graph.info().num_outputs) {
    std::ranges::transform(tensors, std::back_inserter(inputs), &tracejit::Tensor::view);
  }

  double secondsFor(std::size_t calls, const tj_run_options *options = nullptr) {
    const std::uint64_t start = nanosecondsNow();
    for (std::size_t i = 0; i < calls; ++i) {
      tracejit::check(tj_run(graph, inputs.data(), inputs.size(), results.data(), results.size(), options));
      for (const tj_result &result : results)
        tj_free(result.data);
    }
    return static_cast<double>(nanosecondsNow() - start) / 1e9;
  }

private:
  const tj_graph *graph;
  std::vector<tj_tensor> inputs;
  std::vector<tj_result> results;
};

struct Profile {
  /// A long loop would give more than a viewer can open. The totals count all.
  static constexpr std::size_t kMaxSpans = 100'000, kWholeCall = SIZE_MAX;
  struct Span {
    std::size_t launch;
    std::uint64_t start, duration;
  };

  static void note(void *user, std::size_t launch, std::uint64_t start, std::uint64_t duration) {
    Profile &profile = *static_cast<Profile *>(user);
    profile.totals[launch] += static_cast<double>(duration);
    if (profile.spans.size() < kMaxSpans)
      profile.spans.push_back({launch, start, duration});
  }

  std::vector<double> totals;
  std::vector<Span> spans;
};

std::string chromeTraceOf(const Profile &profile, const tj_graph_info &info, std::uint64_t origin) {
  using nlohmann::json;
  json events = json::array({{{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", info.target}}}}});
  for (const auto &[launch, start, duration] : profile.spans) {
    json &event = events.emplace_back(json{{"ph", "X"},
                                           {"pid", 1},
                                           {"tid", 1},
                                           {"cat", "call"},
                                           {"name", "call"},
                                           {"ts", static_cast<double>(start - origin) / 1e3},
                                           {"dur", static_cast<double>(duration) / 1e3}});
    if (launch == Profile::kWholeCall)
      continue;
    const tj_launch_info &own = info.launches[launch];
    event.update({{"cat", "kernel"},
                  {"name", own.label},
                  {"args", {{"launch", launch}, {"kernel", own.kernel}, {"line", own.location}}}});
  }
  return json{{"traceEvents", events}, {"displayTimeUnit", "ns"}}.dump(-1, ' ', true, json::error_handler_t::replace);
}

} // namespace

void measureLatency(const tracejit::Graph &graph, const std::vector<tracejit::Tensor> &inputs, double seconds) {
  // The shortest calls are timed in groups, so that reading the clock does not count.
  constexpr double kMinSampleSeconds = 5e-6;
  constexpr std::size_t kMinSamples = 3;
  Caller caller(graph, inputs);
  caller.secondsFor(1);
  std::size_t group = 1;
  while (std::min(caller.secondsFor(group), caller.secondsFor(group)) < kMinSampleSeconds)
    group *= 2;
  std::vector<double> samples;
  double spent = 0;
  while (spent < seconds || samples.size() < kMinSamples)
    spent += samples.emplace_back(caller.secondsFor(group));
  std::ranges::sort(samples);
  auto microseconds = [&](std::size_t percentile) {
    return samples[std::min(samples.size() * percentile / 100, samples.size() - 1)] * 1e6 / static_cast<double>(group);
  };
  std::printf(
      "median %.3f us, min %.3f us, p90 %.3f us, p99 %.3f us, max %.3f us (calls: %zu, target: %s, threads: %d)\n",
      microseconds(50), microseconds(0), microseconds(90), microseconds(99), microseconds(100), samples.size() * group,
      printable(graph.info().target).c_str(), tj_get_num_threads());
}

void profileKernels(const tracejit::Graph &graph, const std::vector<tracejit::Tensor> &inputs,
                    const std::string &path) {
  constexpr std::size_t kMaxCalls = 10, kShown = 10;
  constexpr double kMaxSeconds = 1;
  const tj_graph_info &info = graph.info();
  Profile profile{std::vector<double>(info.num_launches), {}};
  profile.spans.reserve(Profile::kMaxSpans + kMaxCalls);
  tj_run_options options = {};
  options.on_launch = Profile::note;
  options.user = &profile;
  Caller caller(graph, inputs);
  caller.secondsFor(1);
  const std::uint64_t origin = nanosecondsNow();
  std::size_t calls = 0;
  for (double spent = 0; calls < kMaxCalls && spent < kMaxSeconds && profile.spans.size() < Profile::kMaxSpans;
       ++calls) {
    const std::uint64_t start = nanosecondsNow();
    spent += caller.secondsFor(1, &options);
    profile.spans.push_back({Profile::kWholeCall, start, nanosecondsNow() - start});
  }
  writeFile(path, chromeTraceOf(profile, info, origin));

  std::vector<std::size_t> slowest(info.num_launches);
  std::iota(slowest.begin(), slowest.end(), 0);
  std::erase_if(slowest, [&](std::size_t launch) { return profile.totals[launch] == 0; });
  std::ranges::sort(slowest, std::greater(), [&](std::size_t launch) { return profile.totals[launch]; });
  const double total = std::reduce(profile.totals.begin(), profile.totals.end());
  std::printf("%zu calls -> %s; the slowest of %zu launches:\n", calls, printable(path).c_str(), slowest.size());
  for (std::size_t launch : std::span(slowest).first(std::min(slowest.size(), kShown)))
    std::printf("%12.3f us %5.1f%%  %s  %s\n", profile.totals[launch] / 1e3 / static_cast<double>(calls),
                100 * profile.totals[launch] / total, printable(info.launches[launch].location).c_str(),
                printable(info.launches[launch].label).c_str());
}

} // namespace tj::tools
