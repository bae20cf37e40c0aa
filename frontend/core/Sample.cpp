#include "frontend/core/Sample.h"

#include "frontend/core/Ledger.h"
#include "frontend/core/Program.h"

namespace tj::frontend {

static bool isFewNumbers(const Buffer &buffer) { return buffer.device == TJ_HOST && buffer.count() <= kMaxRank; }

/// The program was compiled for these strides. The copy holds zeros if `like` has no data.
static Buffer copyWithStrides(const Buffer &like, const Dims &strides) {
  std::int64_t lowest = 0, highest = 0;
  for (int axis = 0; axis < like.rank() && like.count() != 0; ++axis)
    (strides[axis] < 0 ? lowest : highest) += strides[axis] * (like.shape[axis] - 1);
  Buffer copy = Buffer::allocate(like.dtype, Dims(std::array{highest - lowest + 1}), like.device);
  if (!like.data) {
    const Buffer zeros = Buffer::allocate(like.dtype, copy.shape);
    std::fill_n(zeros.data, zeros.count() * byteWidth(like.dtype), 0);
    copy = zeros.on(like.device);
  }
  copy.data -= lowest * byteWidth(like.dtype);
  copy.shape = like.shape;
  copy.strides = strides;
  if (like.data)
    copy.fillFrom(like);
  return copy;
}

Sample::Sample(const Graph &graph, std::span<const Buffer *const> inputs, bool keepsContents)
    : keepsContents(keepsContents) {
  std::map<ValueId, const Buffer *> numbers;
  for (auto given = inputs.begin(); const Input &input : graph.inputs()) {
    const Buffer &buffer = **given++;
    if (input.info.isWeight)
      continue;
    arguments.push_back(keepsContents || isFewNumbers(buffer) ? buffer.denseCopy() : buffer);
    strides.push_back(buffer.strides);
    for (int axis = 0; axis < buffer.rank(); ++axis)
      if (std::optional<Symbol> symbol = graph.typeOf(input.value).shape[axis].asSymbol())
        symbolValues[*symbol] = buffer.shape[axis];
    if (buffer.rank() == 0 && buffer.device == TJ_HOST)
      numbers[input.value] = &buffer;
  }
  for (const Node &node : graph.nodes())
    if (node.op == Op::BindSize && numbers.contains(node.operands[0]))
      symbolValues[node.attrs.sizes[0].asSymbol().value_or(Symbol())] =
          numbers[node.operands[0]]->firstElement().toInt();
  if (!keepsContents)
    dropContents();
}

void Sample::dropContents() {
  keepsContents = false;
  for (Buffer &argument : arguments) {
    if (!isFewNumbers(argument)) {
      argument.storage = nullptr;
      argument.data = nullptr;
    }
  }
}

std::vector<std::pair<std::uint64_t, double>> Sample::time(const Executable &executable, tj_device device) const {
  constexpr std::size_t kMinRuns = 3, kMaxRuns = 101;
  constexpr Seconds kEnough(0.3), kPatience(1);
  std::vector<Buffer> copies(arguments.size());
  std::vector<const Buffer *> inputs;
  inputs.reserve(copies.size());
  for (const Buffer &copy : copies)
    inputs.push_back(&copy);
  std::vector<std::vector<LaunchTime>> runs;
  for (const Stopwatch clock; runs.size() < kMinRuns || (runs.size() < kMaxRuns && clock.elapsed() < kEnough);) {
    for (std::size_t i = 0; i < copies.size(); ++i)
      if (runs.empty() || executable.info().inputs[i].is_written)
        copies[i] = copyWithStrides(arguments[i], strides[i]);
    std::vector<Buffer> results;
    const auto patience = keepsContents ? std::nullopt : std::optional(kPatience);
    executable.run(inputs, results, {runs.emplace_back(executable.info().num_launches).data(), patience, device});
  }
  std::vector<std::pair<std::uint64_t, double>> medians;
  std::vector<std::uint64_t> nanoseconds(runs.size());
  for (std::size_t launch = 0; launch < executable.info().num_launches; ++launch) {
    std::ranges::transform(runs, nanoseconds.begin(), [&](const auto &run) { return run[launch].nanoseconds; });
    std::ranges::sort(nanoseconds);
    medians.emplace_back(runs.back()[launch].calls, static_cast<double>(nanoseconds[runs.size() / 2]) / 1e9);
  }
  return medians;
}

} // namespace tj::frontend
