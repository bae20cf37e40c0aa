// tj-run: runs a graph file on NumPy's files or on random inputs, with nothing but the runtime.
#include "tools/Text.h"
#include "tools/tj-run/Npy.h"
#include "tools/tj-run/Npz.h"
#include "tools/tj-run/Ports.h"
#include "tools/tj-run/Timing.h"

#include <CLI/CLI.hpp>

namespace tj::tools {
namespace {

constexpr int kStatusOfAMismatch = 2;

struct Options {
  std::string file, target, profile;
  std::vector<std::string> inputs, shapes, outputs, expected;
  bool random = false, bench = false;
  Tolerances tolerances;
  double benchSeconds = 1;
  int threads = 0;
  std::optional<std::uint64_t> seed;
};

std::string firstElementsOf(const Array &array) {
  constexpr std::size_t kShown = 8;
  std::string text = " =";
  for (std::size_t i = 0; i < std::min(array.size(), kShown); ++i)
    text += " " + array.elementText(i);
  return text + (array.size() > kShown ? " ..." : "");
}

/// An archive takes all the results that are sent to it, and without a name every one.
std::vector<std::optional<std::string>> outputPaths(const Ports &ports, std::vector<std::string> items) {
  std::optional<std::string> forAll;
  if (items.size() == 1 && items[0].ends_with(".npz") && items[0].find('=') == std::string::npos)
    forAll = std::exchange(items, {}).front();
  auto paths = forAll ? std::vector(ports.names.size(), forAll) : ports.assign(items);
  for (const std::optional<std::string> &path : paths)
    if (path && !path->ends_with(".npz") && std::ranges::count(paths, path) > 1)
      throw std::runtime_error("two results cannot both go to '" + *path + "': name an .npz file");
  return paths;
}

void deliver(const Ports &ports, const std::vector<std::optional<std::string>> &paths, std::vector<Array> results) {
  std::map<std::string, std::vector<NamedArray>> archives;
  std::string lines;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::optional<std::string> &path = paths[i];
    lines +=
        printable(ports.names[i] + ": " + results[i].type() + (path ? " -> " + *path : firstElementsOf(results[i]))) +
        "\n";
    if (path && path->ends_with(".npz"))
      archives[*path].push_back({ports.names[i], std::move(results[i])});
    else if (path)
      writeFile(*path, formatNpy(results[i]));
  }
  for (const auto &[path, arrays] : archives)
    writeNpz(path, arrays);
  std::cout << lines;
}

int run(const Options &options) {
  tracejit::check(tj_set_num_threads(options.threads));
  if (options.seed)
    tj_set_seed(*options.seed);
  tj_load_options loading = {};
  loading.path = options.file.c_str();
  loading.target = options.target.empty() ? nullptr : options.target.c_str();
  const auto graph = tracejit::Graph::open(loading);
  const tj_graph_info &info = graph.info();
  const Ports inputPorts({info.inputs, info.num_inputs}, "input"),
      outputPorts({info.outputs, info.num_outputs}, "output");

  const auto paths = outputPaths(outputPorts, options.outputs);
  const Arrays expected = outputPorts.read(options.expected);
  Arrays given = inputPorts.read(options.inputs);
  addRandomInputs(info, inputPorts, options.shapes, options.random, options.seed.value_or(0), given);
  std::vector<tracejit::Tensor> inputs;
  for (const std::optional<Array> &array : given) {
    if (!array)
      throw std::runtime_error("missing input " + inputPorts.describe(inputs.size()) + "; pass --input " +
                               inputPorts.names[inputs.size()] + "=FILE.npy, or --random");
    inputs.push_back(array->view());
  }

  std::vector<Array> results;
  std::string verdicts;
  int status = 0;
  for (const tracejit::Result &result : graph.run(inputs)) {
    const std::size_t i = results.size();
    results.emplace_back(result.tensor());
    if (const std::optional<Array> &wanted = expected[i]) {
      const std::string difference = compare(results[i], *wanted, options.tolerances);
      verdicts += printable(outputPorts.names[i]) +
                  (difference.empty() ? " is as expected" : " is wrong: " + difference) + "\n";
      status = difference.empty() ? status : kStatusOfAMismatch;
    }
  }
  deliver(outputPorts, paths, std::move(results));
  std::cout << verdicts;
  if (options.bench)
    measureLatency(graph, inputs, options.benchSeconds);
  if (!options.profile.empty())
    profileKernels(graph, inputs, options.profile);
  if (!std::cout.flush() || std::fflush(stdout) != 0)
    throw std::runtime_error("cannot write to standard output");
  return status;
}

} // namespace
} // namespace tj::tools

int main(int argc, char **argv) try {
  tj::tools::Options options;
  CLI::App app("Runs a tracejit graph file.", "tj-run");
  app.footer("Examples:\n  tj-run model.tj --input x=x.npy --output prob=prob.npy\n"
             "  tj-run model.tj --input inputs.npz --expect outputs.npz\n"
             "  tj-run model.tj --shape x=8x784 --bench --profile trace.json");
  auto addItems = [&](const char *flags, std::vector<std::string> &items, const char *form, const char *meaning) {
    return app.add_option(flags, items, meaning)->type_name(form)->allow_extra_args(false);
  };
  app.add_option("file", options.file, "The graph, as written by dump()")->required();
  addItems("-i,--input", options.inputs, "[NAME=]FILE",
           "An input as .npy, or several as .npz; without a name, the next");
  addItems("--shape", options.shapes, "[NAME=]8x3", "A random input of this shape");
  app.add_flag("--random", options.random, "Make up the inputs that are not given");
  addItems("-o,--output", options.outputs, "[NAME=]FILE", "Where to write a result; a lone .npz takes all");
  CLI::Option *expect =
      addItems("-e,--expect", options.expected, "[NAME=]FILE", "Exit with 2 if a result differs from this");
  const CLI::Validator nonNegative = CLI::NonNegativeNumber.description("");
  app.add_option("--rtol", options.tolerances.relative, "Relative tolerance (default: 1e-4)")
      ->check(nonNegative)
      ->needs(expect);
  app.add_option("--atol", options.tolerances.absolute, "Absolute tolerance (default: 1e-5)")
      ->check(nonNegative)
      ->needs(expect);
  CLI::Option *bench = app.add_flag("--bench", options.bench, "Time warm calls, and print percentiles");
  app.add_option("--seconds", options.benchSeconds, "How long --bench runs (default: 1)")
      ->check(CLI::PositiveNumber.description(""))
      ->needs(bench);
  app.add_option("--profile", options.profile, "Time each kernel, and write a Chrome trace for Perfetto")
      ->type_name("FILE.json");
  app.add_option("--target", options.target, "Which of the file's code to run (default: the best for this machine)");
  app.add_option("--threads", options.threads, "The most threads to use (default: TRACEJIT_NUM_THREADS, or all cores)");
  app.add_option("--seed", options.seed, "Seeds random inputs (default: 0) and the graph's random ops (default: anew)");
  CLI11_PARSE(app, argc, argv);
  return tj::tools::run(options);
} catch (const std::exception &error) {
  std::cerr << "tj-run: error: " << tj::tools::printable(error.what()) << '\n';
  return 1;
}
