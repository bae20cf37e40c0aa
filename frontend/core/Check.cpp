#include "frontend/core/Check.h"

#include "frontend/core/Host.h"
#include "frontend/core/Ledger.h"
#include "frontend/core/Probe.h"
#include "ops/CustomCall.h"

#include <cmath>
#include <cstring>
#include <numbers>
#include <sstream>

namespace tj::frontend {
namespace {

using namespace std::chrono_literals;

/// A nudge turns a close comparison about every other time, so this many miss one in a billion.
constexpr int kMaxNudges = 32;
/// A difference may be this many times what a nudge made, or this many units in the last place.
constexpr double kSlack = 4;

/// The element's value, or its real and imaginary parts.
std::array<Scalar, 2> partsAt(const Buffer &dense, std::int64_t index) {
  const DType part = realOf(dense.dtype);
  std::array<Scalar, 2> parts{{{part}, {part}}};
  for (int i = 0; i <= isComplex(dense.dtype); ++i)
    std::memcpy(&parts[i].bits, dense.data + index * byteWidth(dense.dtype) + i * byteWidth(part), byteWidth(part));
  if (part == DType::Bool)
    parts[0].bits = parts[0].bits != 0;
  return parts;
}

/// Infinite between NaN and a number, and at least 1 between integers that differ.
double distance(Scalar a, Scalar b) {
  double x = a.toDouble(), y = b.toDouble();
  if (a == b || (std::isnan(x) && std::isnan(y)))
    return 0;
  return std::isnan(x - y) ? INFINITY : std::max(std::abs(x - y), isFloat(a.dtype) ? 0.0 : 1.0);
}

double distanceAt(const Buffer &a, const Buffer &b, std::int64_t index) {
  const std::array first = partsAt(a, index), second = partsAt(b, index);
  return std::max(distance(first[0], second[0]), distance(first[1], second[1]));
}

/// The elements in which two values differ, less those that have been explained.
class Difference {
public:
  Difference(const Buffer &given, Buffer wanted)
      : actual(given.isDense() ? given : given.denseCopy()), expected(std::move(wanted)),
        shapesDiffer(actual.shape != expected.shape) {
    if (shapesDiffer || actual.hasContentsOf(expected))
      return;
    for (std::int64_t index = 0, count = actual.count(); index < count; ++index)
      if (errorAt(index) > kSlack * unitAt(index))
        places.push_back(index);
  }

  bool isExplained() const { return !shapesDiffer && places.empty(); }

  /// `a` and `b` are the same value from two runs that may both be right.
  void explainBy(const Buffer &a, const Buffer &b) {
    if (a.shape != (shapesDiffer ? b : expected).shape || a.shape != b.shape) {
      shapesDiffer = false;
      places.clear();
    }
    std::erase_if(places, [&](std::int64_t index) {
      double spread = distanceAt(a, b, index);
      return epsilonOf(actual.dtype) == 0 ? spread > 0 : errorAt(index) <= kSlack * (spread + unitAt(index));
    });
  }

  std::string describe() const {
    if (shapesDiffer)
      return "the compiled value is " + actual.type().str() + ", but op by op it is " + expected.type().str();
    std::int64_t worst = std::ranges::max(places, {}, [&](std::int64_t index) { return errorAt(index); });
    std::ostringstream text;
    text << places.size() << " of " << actual.count() << " elements are off, by up to " << errorAt(worst) << " at [";
    for (int axis = 0; axis < expected.rank(); ++axis)
      text << (axis == 0 ? "" : ", ") << worst / expected.strides[axis] % expected.shape[axis];
    text << "]: compiled " << show(actual, worst) << ", op by op " << show(expected, worst);
    return text.str();
  }

private:
  double errorAt(std::int64_t index) const { return distanceAt(actual, expected, index); }

  /// About one in the last place.
  double unitAt(std::int64_t index) const {
    auto [real, imaginary] = partsAt(expected, index);
    double size = std::abs(real.toDouble()) + std::abs(imaginary.toDouble()), epsilon = epsilonOf(expected.dtype);
    return epsilon == 0 || !std::isfinite(size) ? 0 : epsilon * size + Scalar{real.dtype, 1}.toDouble();
  }

  static std::string show(const Buffer &value, std::int64_t index) {
    auto [real, imaginary] = partsAt(value, index);
    std::ostringstream text;
    text.precision(byteWidth(real.dtype) == 8 ? 17 : 10);
    text << real.toDouble();
    if (isComplex(value.dtype))
      text << std::showpos << imaginary.toDouble() << "j";
    return text.str();
  }

  Buffer actual, expected;
  bool shapesDiffer;
  std::vector<std::int64_t> places;
};

std::string describeOp(const Graph &graph, ValueId value) {
  const Node &node = graph.nodes()[value];
  std::string name(node.op == Op::Carry ? "loop" : node.op == Op::IfResult ? "cond" : infoOf(node.op).mnemonic);
  if (node.location == kNoLocation)
    return name;
  const Location &place = graph.locations()[node.location];
  return place.str() + ": " + name + (place.composite.empty() ? "" : " in " + place.composite);
}

std::vector<Buffer> runOn(const Executable &code, std::span<const Buffer> inputs, const RunOptions &limits = {}) {
  std::vector<const Buffer *> pointers;
  for (const Buffer &input : inputs)
    pointers.push_back(&input);
  std::vector<Buffer> results;
  code.run(pointers, results, limits);
  return results;
}

std::vector<Output> finalOutputs(const Graph &graph) {
  std::vector<Output> outputs;
  for (const Output &output : graph.outputs()) {
    if (output.writesInput)
      std::erase_if(outputs, [&](const Output &earlier) { return earlier.writesInput == output.writesInput; });
    outputs.push_back(output);
  }
  return outputs;
}

std::vector<ValueId> valuesOf(std::span<const Output> outputs) {
  std::vector<ValueId> values;
  std::ranges::transform(outputs, std::back_inserter(values), &Output::value);
  return values;
}

} // namespace

std::vector<Buffer> Reference::run(Ref<Executable> &code, const compiler::Options &with,
                                   std::span<const Buffer> inputs) {
  if (!code)
    code = Executable::compile(probe(graph, values), with);
  return runOn(*Ref(code), inputs);
}

std::vector<Buffer> Reference::runNudged(std::span<const Buffer> inputs, double seed, const RunOptions &limits) {
  if (!nudged)
    nudged = Executable::compile(nudgedProbe(graph, values), {2, true, options.target});
  std::vector<Buffer> seeded(inputs.begin(), inputs.end());
  seeded.push_back(Buffer::holding(Scalar::fromDouble(DType::F64, seed)));
  return runOn(*Ref(nudged), seeded, limits);
}

std::optional<std::string> Reference::findFault(std::span<const Buffer> inputs, std::span<const Buffer> actual) {
  std::vector<Difference> differences;
  for (Buffer &expected : run(plain, {0, true, options.target}, inputs))
    differences.emplace_back(actual[differences.size()], std::move(expected));
  auto isExplained = [&] { return std::ranges::all_of(differences, &Difference::isExplained); };
  auto explainBy = [&](const std::vector<Buffer> &a, const std::vector<Buffer> &b) {
    for (std::size_t i = 0; i < differences.size(); ++i)
      differences[i].explainBy(a[i], b[i]);
  };
  if (!isExplained() && options.optLevel > 0 && !options.strictMath)
    explainBy(run(stabilized, {1, false, options.target}, inputs), run(strict, {1, true, options.target}, inputs));
  if (isExplained())
    return std::nullopt;

  try {
    const Stopwatch stopwatch;
    const std::vector<Buffer> unmoved = runNudged(inputs, 0, {});
    const RunOptions limits{.patience = 0.1s + 10 * stopwatch.elapsed()};
    for (int round = 1; round <= kMaxNudges && !isExplained(); ++round)
      explainBy(unmoved, runNudged(inputs, std::fmod(round * round * std::numbers::phi, 1), limits));
  } catch (const RuntimeError &error) {
    if (error.status == TJ_ERROR_OUT_OF_MEMORY)
      throw;
    return std::nullopt; // Rounding decides whether an index fits or a loop ends, and so may decide anything.
  }

  auto first = std::ranges::find_if_not(differences, &Difference::isExplained);
  if (first == differences.end())
    return std::nullopt;
  return describeOp(graph, values[first - differences.begin()]) + ": " + first->describe();
}

Check::Check(const Graph &graph, const compiler::Options &options)
    : graph(graph), options(options), outputs(finalOutputs(graph)), reference(graph, options, valuesOf(outputs)) {
  for (ValueId id = 0; const Node &node : graph.nodes()) {
    if (hasEffects(node.op, node.attrs))
      throw TraceError("check=True runs each op again, which would repeat the effects of " + describeOp(graph, id));
    ++id;
  }
}

std::vector<Buffer> Check::preserve(std::span<const Buffer *const> inputs) const {
  std::vector<Buffer> kept;
  for (int index = 0; const Buffer *input : inputs)
    kept.push_back(std::ranges::count(outputs, index++, &Output::writesInput) ? input->copyTo(TJ_HOST)
                                                                              : input->on(TJ_HOST));
  return kept;
}

void Check::verify(std::span<const Buffer> before, std::span<const Buffer *const> after,
                   std::span<const Buffer> results) {
  std::vector<Buffer> actual;
  actual.reserve(outputs.size());
  for (auto result = results.begin(); const Output &output : outputs)
    actual.push_back((output.writesInput ? *after[*output.writesInput] : *result++).on(TJ_HOST));
  std::optional<std::string> fault = reference.findFault(before, actual);
  if (!fault)
    return;

  Reference everyOp(graph, options, computedValues(graph));
  std::vector<Buffer> stored = runOn(*Executable::compile(probe(graph, everyOp.values), options), before);
  throw CheckError(
      everyOp.findFault(before, stored)
          .value_or(*fault + "; the cause may be an earlier op, as it vanishes when all values are stored"));
}

} // namespace tj::frontend
