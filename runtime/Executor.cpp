// An interpreter of plans. It trusts the indices in a program, which were validated at load.
#include "runtime/Executor.h"

#include "runtime/Arguments.h"
#include "runtime/CpuDevice.h"
#include "runtime/GpuDevice.h"
#include "runtime/OutputBuffers.h"
#include "runtime/Sizes.h"

#include <chrono>
#include <pthread.h>

namespace tj::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Steps = std::vector<std::unique_ptr<format::StepT>>;

/// Work is counted in rough cycles.
constexpr std::int64_t kLongCallWork = 30'000, kStepWork = 50, kWorkBetweenClockReads = 1'000'000;
constexpr auto kStopInterval = std::chrono::milliseconds(50);

template <typename T> T *withRoom(std::vector<T> &items, std::size_t count) {
  if (items.size() < count) [[unlikely]]
    items.resize(count);
  return items.data();
}

/// A `Device` owns memory and runs kernels: `CpuDevice` says what each of its methods does. It is a parameter of the
/// template so that a call on the CPU makes no indirect call.
template <typename Device> class Executor {
public:
  Executor(const Call &call, Context &context, Device &device)
      : call(call), context(context), device(device), slots(withRoom(context.slots, call.program.slots.size())),
        allocations(withRoom(context.allocations, call.program.allocationCount)),
        arguments(withRoom(context.arguments, call.inputs.size())) {
    context.isInUse = true;
  }

  Executor(const Executor &) = delete;
  Executor &operator=(const Executor &) = delete;

  ~Executor() {
    for (void *&allocation : std::span(allocations, call.program.allocationCount))
      release(allocation);
    context.irregularInputs.clear();
    context.isInUse = false;
  }

  std::size_t run() {
    std::ranges::copy(call.program.slots, slots);
    bindSizes(call.image.metadata(), call.program, call.inputs, Device::kIsAsynchronous, slots);
    bindAddresses(call.image.metadata(), call.program, call.inputs, slots, arguments, context.irregularInputs);
    device.placeArguments(arguments, context.irregularInputs);
    try {
      runSteps(call.program.steps);
    } catch (const Failure &failure) {
      if (failure.status != TJ_ERROR_DEVICE)
        device.finish(); // An earlier step may turn out to have failed first.
      throw;
    }
    device.finish();
    tj_result *output = call.outputs;
    for (const auto &result : call.program.results) {
      output->data = std::exchange(allocations[result->allocation], nullptr);
      output->device = TJ_HOST;
      output->rank = static_cast<std::int32_t>(result->shape.size());
      std::ranges::transform(result->shape, output->shape, [&](std::uint32_t slot) { return slots[slot]; });
      ++output;
    }
    device.deliver();
    return arenaBytes;
  }

private:
  void runSteps(const Steps &steps) {
    for (const auto &step : steps) {
      const format::ActionUnion &action = step->action;
      switch (action.type) {
      case format::Action::Evaluate:
        evaluate(action.AsEvaluate()->instructions, slots);
        break;
      case format::Action::Reserve:
        arenaBytes = byteCount(action.AsReserve()->bytes);
        arena = device.reserveArena(arenaBytes);
        break;
      case format::Action::Allocate:
        allocate(*action.AsAllocate());
        break;
      case format::Action::Launch:
        launch(*action.AsLaunch());
        break;
      case format::Action::Copy:
        copy(*action.AsCopy());
        break;
      case format::Action::BindSymbol:
        bind(*action.AsBindSymbol());
        break;
      case format::Action::Require:
        require(*action.AsRequire(), slots);
        break;
      case format::Action::While:
        loop(*action.AsWhile());
        break;
      case format::Action::For:
        loop(*action.AsFor());
        break;
      case format::Action::If:
        branch(*action.AsIf());
        break;
      case format::Action::Swap:
        std::swap(allocations[action.AsSwap()->first], allocations[action.AsSwap()->second]);
        break;
      case format::Action::Assert:
        check(*action.AsAssert());
        break;
      case format::Action::CustomCall:
        invoke(call.profile.callee(*action.AsCustomCall()));
        break;
      case format::Action::NONE:
        break;
      }
    }
  }

  std::size_t byteCount(std::uint32_t slot) const {
    if (slots[slot] < 0)
      fail(TJ_ERROR_SHAPE, "a buffer would have a negative size");
    return slots[slot];
  }

  void *addressOf(const format::Buffer &buffer) const {
    return static_cast<char *>(spaces[static_cast<int>(buffer.space())][buffer.index()]) + slots[buffer.offset()];
  }

  void announceWork(std::int64_t work) {
    if constexpr (Device::kIsAsynchronous) { // It has said that the call is long, and any step may be.
      workDone += kWorkBetweenClockReads;
      return;
    }
    bool wasShort = workDone < kLongCallWork;
    workDone += std::clamp(work, std::int64_t{0}, kWorkBetweenClockReads) + kStepWork;
    if (wasShort && workDone >= kLongCallWork && call.options.on_long_call)
      call.options.on_long_call(call.options.user);
  }

  void release(void *&allocation) {
    if (void *data = std::exchange(allocation, nullptr); data && !(usesBuffers && isCallersBuffer(call, data)))
      device.release(data);
  }

  void allocate(const format::AllocateT &step) {
    release(allocations[step.allocation]);
    const std::size_t bytes = byteCount(step.bytes);
    void *given = usesBuffers ? bufferFor(call, step.allocation, bytes, Device::kAlignment) : nullptr;
    allocations[step.allocation] = given ? given : device.allocate(bytes);
  }

  void launch(const format::LaunchT &step) {
    if (slots[step.tasks] <= 0)
      return;
    void **buffers = withRoom(context.launchBuffers, step.buffers.size());
    std::ranges::transform(step.buffers, buffers, [&](const format::Buffer &buffer) { return addressOf(buffer); });
    std::int64_t *sizes = withRoom(context.launchSizes, step.sizes.size());
    std::ranges::transform(step.sizes, sizes, [&](std::uint32_t slot) { return slots[slot]; });
    Job job{nullptr, buffers, sizes, slots[step.tasks], slots[step.work], slots[step.grain], byteCount(step.scratch)};
    job.threads = call.options.num_threads;
    announceWork(job.work);
    device.launch(step, job, slots);
  }

  [[gnu::noinline]] void copy(const format::CopyT &step) {
    const std::size_t bytes = byteCount(step.bytes);
    void *to = addressOf(step.destination), *from = addressOf(step.source);
    if (bytes == 0 || to == from)
      return;
    announceWork(bytes / kBytesCopiedPerCycle);
    device.copy(step, to, from, bytes);
  }

  [[gnu::noinline]] void invoke(const Callee &callee) {
    announceWork(kWorkBetweenClockReads); // It may block, or take the interpreter's lock itself.
    Callee::Operands operands = callee.locate(spaces, slots);
    device.invoke(callee, operands.tensors);
  }

  template <typename T> T read(const format::Buffer &buffer) const {
    T value = 0;
    device.read(&value, addressOf(buffer), sizeof value);
    return value;
  }

  void bind(const format::BindSymbolT &step) {
    const auto value = read<std::int64_t>(step.source);
    const format::SymbolT &symbol = *call.program.symbols[step.symbol];
    if (!isInRange(symbol, value))
      failRange(prefixOf(step.location) + "a size from data", symbol, value);
    slots[symbol.slot] = value;
  }

  bool isSet(const format::Buffer &flag) const { return read<std::uint8_t>(flag) != 0; }

  void check(const format::AssertT &step) const {
    constexpr tj_status kStatuses[] = {TJ_ERROR_ASSERTION, TJ_ERROR_INDEX, TJ_ERROR_VALUE, TJ_ERROR_ZERO_DIVISION,
                                       TJ_ERROR_OVERFLOW};
    if (!isSet(step.flag))
      fail(kStatuses[static_cast<int>(step.kind)], prefixOf(step.location), step.text);
  }

  [[gnu::noinline]] void branch(const format::IfT &step) { runSteps(isSet(step.flag) ? step.ifTrue : step.ifFalse); }

  [[gnu::noinline]] void loop(const format::WhileT &step) {
    while (runSteps(step.condition), isSet(step.flag))
      runRound(step.body);
  }

  [[gnu::noinline]] void loop(const format::ForT &step) {
    for (std::int64_t round = 0, rounds = slots[step.rounds]; round < rounds; ++round) {
      slots[step.counter] = round;
      runRound(step.body);
    }
  }

  void runRound(const Steps &body) {
    runSteps(body);
    device.endRound();
    announceWork(0);
    if (call.options.should_stop && workDone >= nextClockRead)
      stopIfAsked();
  }

  void stopIfAsked() {
    nextClockRead = workDone + kWorkBetweenClockReads;
    if (Clock::now() < nextStopCheck)
      return;
    nextStopCheck = Clock::now() + kStopInterval;
    if (call.options.should_stop(call.options.user) != 0)
      fail(TJ_ERROR_INTERRUPTED, "the call was interrupted");
  }

  const Call &call;
  Context &context;
  Device &device;
  std::int64_t *const slots;
  void **const allocations, **const arguments;
  /// The caller's buffers are where the results go, which may not be where the kernels run.
  const bool usesBuffers = call.options.buffers && Device::kIsAsynchronous == (call.options.device != TJ_HOST);
  void *arena = nullptr;
  /// Indexed by `format::Space`.
  void *const *const spaces[4] = {arguments, call.weights, &arena, allocations};
  std::size_t arenaBytes = 0;

  std::int64_t workDone = 0, nextClockRead = kWorkBetweenClockReads;
  Clock::time_point nextStopCheck;
};

/// A key's destructor runs after those of `thread_local` objects, which may still make calls, and never during `exit`.
Context &threadContext() {
  static constinit thread_local Context *context = nullptr;
  if (!context) [[unlikely]] {
    static const pthread_key_t key = [] {
      pthread_key_t created = 0;
      if (pthread_key_create(&created, [](void *) { delete std::exchange(context, nullptr); }) != 0)
        throw std::bad_alloc();
      return created;
    }();
    context = new Context;
    pthread_setspecific(key, context);
  }
  return *context;
}

/// `spare` serves a call that a callback has started.
Context &contextFor(const Call &call, std::unique_ptr<Context> &spare) {
  Context &context = call.options.context ? *call.options.context : threadContext();
  if (context.isInUse) [[unlikely]]
    return *(spare = std::make_unique<Context>());
  return context;
}

} // namespace

std::size_t execute(const Call &call) {
  std::unique_ptr<Context> spare;
  Context &context = contextFor(call, spare);
  CpuDevice device(call, context);
  return Executor(call, context, device).run();
}

std::size_t execute(const Call &call, const cuda::Stream &stream) {
  std::unique_ptr<Context> spare;
  cuda::GpuDevice device(call, stream);
  return Executor(call, contextFor(call, spare), device).run();
}

} // namespace tj::runtime
