#include "frontend/core/Program.h"

#include "frontend/core/Check.h"
#include "frontend/core/Compiling.h"
#include "frontend/core/Ledger.h"
#include "frontend/core/Scratch.h"
#include "frontend/core/Streams.h"

namespace tj::frontend {

// A weight that changes this often, with fewer runs than this between changes, costs more to pack than packing saves.
static constexpr int kMaxRecentChanges = 2;
static constexpr std::uint64_t kRunsThatRepayBinding = 16;

template <typename Work> static auto unlocked(Work work) {
  InterpreterLock lock;
  lock.release();
  return work();
}

Ref<Executable> Executable::compile(const Graph &graph, const compiler::Options &options) {
  return load(whileCompiling([&] { return compiler::compile(graph, options); }));
}

Ref<Executable> Executable::load(const tj_load_options &options) {
  Ref<Executable> loaded = new Executable;
  throwIfFailed(unlocked([&] { return tj_graph_open(&options, &loaded->graph); }));
  return loaded;
}

Ref<Executable> Executable::load(std::span<const std::uint8_t> bytes) {
  Ref<Executable> loaded = new Executable;
  throwIfFailed(tj_graph_load_memory(bytes.data(), bytes.size(), &loaded->graph));
  return loaded;
}

Ref<Executable> Executable::bind(std::vector<Buffer> newWeights) const {
  Ref<Executable> bound = new Executable;
  bound->boundWeights = std::move(newWeights);
  std::vector<tj_tensor> tensors;
  for (const Buffer &weight : bound->boundWeights)
    tensors.push_back(weight.describe());
  throwIfFailed(unlocked([&] { return tj_graph_bind(graph, tensors.data(), tensors.size(), &bound->graph); }));
  return bound;
}

Ref<Executable> Executable::refit(std::span<const std::string> names, std::span<const Buffer> values) const {
  Ref<Executable> refitted = new Executable;
  refitted->boundWeights = boundWeights;
  std::vector<tj_named_tensor> tensors;
  for (const Buffer &value : values)
    tensors.push_back({names[tensors.size()].c_str(), value.describe()});
  throwIfFailed(unlocked([&] { return tj_graph_refit(graph, tensors.data(), tensors.size(), &refitted->graph); }));
  return refitted;
}

namespace {

struct RunState {
  std::vector<tj_tensor> inputs;
  std::vector<tj_result> outputs;
  /// Another thread may give a Tensor a new value while the kernels read its old one.
  std::vector<Buffer> held;
  std::span<const Buffer *const> buffers;
  InterpreterLock *lock = nullptr;
  LaunchTime *times = nullptr;
  std::optional<std::pair<Stopwatch, Seconds>> limit;

  void clear() {
    inputs.clear();
    held.clear();
    limit.reset();
  }
  bool shouldStop() const { return lock->isInterrupted() || (limit && limit->first.elapsed() > limit->second); }
  void letOthersRun() {
    held.reserve(buffers.size());
    for (std::size_t i = 0; i < buffers.size(); ++i)
      inputs[i] = held.emplace_back(*buffers[i]).describe();
    lock->release();
  }
};

void addTime(void *state, std::size_t launch, std::uint64_t /*start*/, std::uint64_t nanoseconds) {
  LaunchTime &time = static_cast<RunState *>(state)->times[launch];
  ++time.calls;
  time.nanoseconds += nanoseconds;
}

} // namespace

void Executable::run(std::span<const Buffer *const> inputs, std::vector<Buffer> &results,
                     const RunOptions &options) const {
  Scratch<RunState> state;
  for (const Buffer *input : inputs)
    state->inputs.push_back(input->describe());
  const std::size_t numOutputs = info().num_outputs;
  if (state->outputs.size() < numOutputs)
    state->outputs.resize(numOutputs);
  state->buffers = inputs;
  state->times = options.times;
  if (options.patience)
    state->limit.emplace(Stopwatch(), *options.patience);

  tj_status status = TJ_OK;
  {
    InterpreterLock lock;
    state->lock = &lock;
    const tj_run_options hooks{
        .context = nullptr,
        .on_long_call = [](void *user) { static_cast<RunState *>(user)->letOthersRun(); },
        .should_stop = [](void *user) -> int { return static_cast<RunState *>(user)->shouldStop(); },
        .on_launch = options.times ? addTime : nullptr,
        .user = &*state,
        .buffers = nullptr,
        .generator = nullptr,
        .device = options.device,
        .num_threads = 0,
        .stream = currentStream(options.device),
        .reserved = {}};
    status = tj_run(graph, state->inputs.data(), inputs.size(), state->outputs.data(), numOutputs, &hooks);
  }
  if (status != TJ_OK && hasRaised())
    throwInterruption();
  throwIfFailed(status);
  for (std::size_t i = 0; i < numOutputs; ++i)
    results.emplace_back().adopt(state->outputs[i]);
}

void Executable::save(const std::string &path) const {
  throwIfFailed(unlocked([&] { return tj_graph_save(graph, path.c_str()); }));
}

std::string Executable::serialize(std::size_t limit) const {
  std::pair<std::string, std::size_t> taken("", limit);
  auto append = [](void *user, const void *data, std::size_t size) {
    auto &[bytes, room] = *static_cast<decltype(taken) *>(user);
    bytes.append(static_cast<const char *>(data), std::min(size, room - bytes.size()));
    return 0;
  };
  throwIfFailed(unlocked([&] { return tj_graph_write(graph, append, &taken); }));
  return std::move(taken.first);
}

static compiler::Options optionsFor(tj_device device, compiler::Options options) {
  if (device != TJ_HOST)
    options.target = "cuda";
  return options;
}

Program::Program(Graph graph, const compiler::Options &options, Instruments instruments, Placement where)
    : source(std::move(graph)), compilerOptions(optionsFor(where.device, options)), placement(std::move(where)),
      current(Executable::compile(source, compilerOptions)) {
  for (int input = 0; input < static_cast<int>(source.inputs().size()); ++input) {
    if (source.inputs()[input].info.isWeight)
      weights.push_back({input});
    else
      arguments.push_back(input);
  }
  if (instruments.checks)
    check = std::make_unique<Check>(source, options);
  if (instruments.profiles)
    launchTimes.resize(current->info().num_launches);
}

Program::~Program() = default;

bool Program::isBoundTo(std::size_t weight, const Buffer &buffer) const {
  if (current->weights().empty())
    return false;
  const Buffer &bound = current->weights()[weight];
  return bound.storage == buffer.storage && bound.data == buffer.data;
}

bool Program::isStale(std::span<const Buffer *const> inputs) const {
  for (std::size_t i = 0; i < current->weights().size(); ++i)
    if (!isBoundTo(i, *inputs[weights[i].input]))
      return true;
  return false;
}

bool Program::isRestless(int input, const Buffer &now) const {
  auto weight = std::ranges::lower_bound(weights, input, {}, &Weight::input);
  return weight != weights.end() && weight->input == input && weight->recentChanges >= kMaxRecentChanges &&
         runs - weight->changedAtRun < kRunsThatRepayBinding && !isBoundTo(weight - weights.begin(), now);
}

void Program::bind(std::span<const Buffer *const> inputs) {
  std::vector<Buffer> buffers;
  for (Weight &weight : weights) {
    if (!current->weights().empty() && !isBoundTo(buffers.size(), *inputs[weight.input])) {
      weight.recentChanges = runs - weight.changedAtRun < kRunsThatRepayBinding ? weight.recentChanges + 1 : 1;
      weight.changedAtRun = runs;
    }
    buffers.push_back(*inputs[weight.input]);
  }
  current = Ref<Executable>(current)->bind(std::move(buffers));
}

void Program::run(std::span<const Buffer *const> inputs, std::vector<Buffer> &results) {
  if (!sample || Sample::isWanted) [[unlikely]]
    sample.emplace(source, inputs, Sample::isWanted);
  if (check || !launchTimes.empty())
    runWithInstruments(inputs, results);
  else
    execute(inputs, results, nullptr);
  for (int index : placement.hostResults)
    results[index] = results[index].on(TJ_HOST);
}

void Program::runWithInstruments(std::span<const Buffer *const> inputs, std::vector<Buffer> &results) {
  const std::vector<Buffer> before = check ? check->preserve(inputs) : std::vector<Buffer>();
  std::vector<LaunchTime> times(launchTimes.size()); // Its own, as other threads may run meanwhile.
  execute(inputs, results, times.empty() ? nullptr : times.data());
  for (std::size_t i = 0; i < times.size(); ++i) {
    launchTimes[i].calls += times[i].calls;
    launchTimes[i].nanoseconds += times[i].nanoseconds;
  }
  if (check)
    check->verify(before, inputs, results);
}

void Program::execute(std::span<const Buffer *const> inputs, std::vector<Buffer> &results, LaunchTime *times) {
  const RunOptions options{.times = times, .device = placement.device};
  if (weights.empty()) {
    current->run(inputs, results, options);
    return;
  }
  if (current->weights().empty() || isStale(inputs))
    bind(inputs);
  ++runs;
  Scratch<std::vector<const Buffer *>> passed;
  for (int input : arguments)
    passed->push_back(inputs[input]);
  Ref<Executable>(current)->run(*passed, results, options);
}

} // namespace tj::frontend
