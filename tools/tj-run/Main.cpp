// tj-run: runs a graph file on .npy inputs, with nothing but the runtime.
#include "tools/tj-run/Npy.h"

#include <CLI/CLI.hpp>

#include <bit>
#include <chrono>
#include <complex>
#include <optional>
#include <span>

namespace tj::tools {
namespace {

using Infos = std::span<const tj_tensor_info>;

struct Options {
  std::string file;
  std::vector<std::string> inputs, outputs;
  bool info = false, bench = false;
  double benchSeconds = 1;
  int threads = 0;
  std::optional<std::uint64_t> seed;
};

void check(tj_status status) {
  if (status != TJ_OK)
    throw std::runtime_error(tj_last_error());
}

/// A tensor without a name answers to its position.
std::string nameOf(Infos infos, std::size_t index) {
  return *infos[index].name ? infos[index].name : std::to_string(index);
}

std::string describe(Infos infos, std::size_t index) {
  const tj_tensor_info &info = infos[index];
  return nameOf(infos, index) + ": " + tj_dtype_name(info.dtype) + "[" +
         CLI::detail::join(std::span(info.size_names, info.rank), ", ") + "]";
}

/// The path, if any, that the `NAME=PATH` and `PATH` items give each tensor. A bare path takes the first free place.
std::vector<std::optional<std::string>> assignPaths(const std::vector<std::string> &items, Infos infos,
                                                    const std::string &role) {
  std::vector<std::string> names(infos.size());
  for (std::size_t i = 0; i < infos.size(); ++i)
    names[i] = nameOf(infos, i);
  std::vector<std::optional<std::string>> paths(infos.size());
  std::vector<std::string> barePaths;
  for (const std::string &item : items) {
    std::size_t equals = item.find('=');
    if (equals == std::string::npos) {
      barePaths.push_back(item);
      continue;
    }
    std::string name = item.substr(0, equals);
    std::size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size())
      throw std::runtime_error("the graph has no " + role + " '" + name + "'; it has " +
                               (names.empty() ? "none" : CLI::detail::join(names, ", ")));
    if (paths[index])
      throw std::runtime_error(role + " '" + name + "' is given twice");
    paths[index] = item.substr(equals + 1);
  }
  for (const std::string &path : barePaths) {
    auto free = std::ranges::find_if(paths, std::logical_not());
    if (free == paths.end())
      throw std::runtime_error("no " + role + " is left for '" + path + "': the graph has " +
                               std::to_string(paths.size()));
    *free = path;
  }
  return paths;
}

std::vector<Array> readInputs(const std::vector<std::string> &items, Infos infos) {
  std::vector<Array> arrays;
  for (const std::optional<std::string> &path : assignPaths(items, infos, "input")) {
    if (!path)
      throw std::runtime_error("missing input " + describe(infos, arrays.size()) + "; pass --input " +
                               nameOf(infos, arrays.size()) + "=FILE.npy");
    arrays.push_back(readNpy(*path));
  }
  return arrays;
}

void printInfo(const tj_graph_info &info) {
  for (std::size_t i = 0; i < info.num_inputs; ++i)
    std::cout << "input " << describe({info.inputs, info.num_inputs}, i) << '\n';
  for (std::size_t i = 0; i < info.num_outputs; ++i)
    std::cout << "output " << describe({info.outputs, info.num_outputs}, i) << '\n';
  std::cout << "target: " << info.target << "\nkernels: " << info.num_kernels << "\nlaunches: " << info.num_launches
            << '\n';
}

void printElement(const Array &array, std::size_t index) {
  // Widens to a type that prints as a number.
  auto print = [&]<typename Stored, typename Shown>(Stored, Shown) {
    std::cout << static_cast<Shown>(static_cast<const Stored *>(array.data.get())[index]);
  };
  switch (static_cast<tj_dtype>(array.dtype)) {
    // clang-format off
  case TJ_BOOL: return print(std::uint8_t(), bool());
  case TJ_I8:   return print(std::int8_t(), int());
  case TJ_I16:  return print(std::int16_t(), int());
  case TJ_I32:  return print(std::int32_t(), int());
  case TJ_I64:  return print(std::int64_t(), std::int64_t());
  case TJ_U8:   return print(std::uint8_t(), unsigned());
  case TJ_U16:  return print(std::uint16_t(), unsigned());
  case TJ_U32:  return print(std::uint32_t(), unsigned());
  case TJ_U64:  return print(std::uint64_t(), std::uint64_t());
  case TJ_F16:  return print(_Float16(), float());
  case TJ_F32:  return print(float(), float());
  case TJ_F64:  return print(double(), double());
  case TJ_C64:  return print(std::complex<float>(), std::complex<float>());
  case TJ_C128: return print(std::complex<double>(), std::complex<double>());
    // clang-format on
  case TJ_BF16:
    std::cout << std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t *>(array.data.get())[index]} << 16);
  }
}

void printFirstElements(const Array &array) {
  constexpr std::size_t kShown = 8;
  std::cout << std::boolalpha << " =";
  for (std::size_t i = 0; i < std::min(array.size(), kShown); ++i) {
    std::cout << ' ';
    printElement(array, i);
  }
  std::cout << (array.size() > kShown ? " ..." : "");
}

/// One call's arguments and results, as the C API takes them.
class Runner {
public:
  Runner(const tj_graph *graph, const std::vector<Array> &arrays)
      : graph(graph), results(tj_graph_get_info(graph)->num_outputs) {
    std::ranges::transform(arrays, std::back_inserter(inputs), &Array::view);
  }

  std::vector<Array> run() {
    call();
    std::vector<Array> arrays;
    arrays.reserve(results.size());
    for (const tj_result &result : results)
      arrays.push_back({result.dtype, {result.shape, result.shape + result.rank}, PoolMemory(result.data)});
    return arrays;
  }

  /// Seconds for `calls` calls.
  double time(std::size_t calls) {
    auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < calls; ++i) {
      call();
      for (const tj_result &result : results)
        tj_free(result.data);
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

private:
  void call() { check(tj_run(graph, inputs.data(), inputs.size(), results.data(), results.size(), nullptr)); }

  const tj_graph *graph;
  std::vector<tj_tensor> inputs;
  std::vector<tj_result> results;
};

void bench(Runner &runner, double seconds) {
  // Short calls are timed in groups, so that reading the clock does not count.
  constexpr double kMinSampleSeconds = 20e-6;
  constexpr std::size_t kMinSamples = 3;
  runner.time(1);
  std::size_t group = 1;
  while (runner.time(group) < kMinSampleSeconds)
    group *= 2;
  std::vector<double> samples;
  double spent = 0;
  while (spent < seconds || samples.size() < kMinSamples)
    spent += samples.emplace_back(runner.time(group));
  std::ranges::sort(samples);
  auto microseconds = [&](std::size_t percentile) {
    return samples[samples.size() * percentile / 100] * 1e6 / static_cast<double>(group);
  };
  std::printf("median %.3f us, min %.3f us, p90 %.3f us (calls: %zu, threads: %d)\n", microseconds(50), microseconds(0),
              microseconds(90), samples.size() * group, tj_get_num_threads());
}

void run(const Options &options) {
  check(tj_set_num_threads(options.threads));
  if (options.seed)
    tj_set_seed(*options.seed);
  tj_graph *loaded = nullptr;
  check(tj_graph_load(options.file.c_str(), &loaded));
  const std::unique_ptr<tj_graph, decltype(&tj_graph_destroy)> graph(loaded, tj_graph_destroy);
  const tj_graph_info &info = *tj_graph_get_info(loaded);
  if (options.info)
    return printInfo(info);

  const Infos outputs(info.outputs, info.num_outputs);
  const auto paths = assignPaths(options.outputs, outputs, "output");
  const std::vector<Array> inputs = readInputs(options.inputs, {info.inputs, info.num_inputs});
  Runner runner(loaded, inputs);
  for (std::size_t i = 0; const Array &result : runner.run()) {
    const std::optional<std::string> &path = paths[i];
    if (path)
      writeNpy(*path, result);
    std::cout << nameOf(outputs, i++) << ": " << tj_dtype_name(result.dtype) << '['
              << CLI::detail::join(result.shape, ", ") << ']';
    if (path)
      std::cout << " -> " << *path;
    else
      printFirstElements(result);
    std::cout << '\n';
  }
  if (options.bench)
    bench(runner, options.benchSeconds);
}

} // namespace
} // namespace tj::tools

int main(int argc, char **argv) try {
  tj::tools::Options options;
  CLI::App app("Runs a tracejit graph file on .npy inputs.", "tj-run");
  app.footer("Example:\n  tj-run model.tj --input x=x.npy --output prob=prob.npy --bench");
  app.add_option("file", options.file, "The graph, as written by dump()")->required();
  app.add_option("-i,--input", options.inputs, "An input; without a name, the next in order")
      ->type_name("[NAME=]FILE.npy")
      ->allow_extra_args(false);
  app.add_option("-o,--output", options.outputs, "Where to write a result; the others are printed")
      ->type_name("[NAME=]FILE.npy")
      ->allow_extra_args(false);
  app.add_flag("--info", options.info, "List the inputs and outputs, and do not run");
  CLI::Option *bench = app.add_flag("--bench", options.bench, "Time warm calls");
  app.add_option("--seconds", options.benchSeconds, "How long --bench runs (default: 1)")
      ->check(CLI::PositiveNumber.description(""))
      ->needs(bench);
  app.add_option("--threads", options.threads, "The most threads to use (default: TRACEJIT_NUM_THREADS, or all cores)");
  app.add_option("--seed", options.seed, "Seeds the graph's random ops (default: a new seed in each run)");
  CLI11_PARSE(app, argc, argv);
  tj::tools::run(options);
  return 0;
} catch (const std::exception &error) {
  std::cerr << "tj-run: error: " << error.what() << '\n';
  return 1;
}
