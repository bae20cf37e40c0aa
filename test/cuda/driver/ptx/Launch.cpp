#include "test/cuda/driver/ptx/Launch.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tj::driver {
namespace {

using State = Thread::State;

uint64_t volume(const std::array<uint32_t, 3> &sizes) { return uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

void setIndex(uint64_t *xyz, uint64_t linear, const std::array<uint32_t, 3> &sizes) {
  bool flat = linear < sizes[0];
  xyz[0] = flat ? linear : linear % sizes[0];
  xyz[1] = flat ? 0 : linear / sizes[0] % sizes[1];
  xyz[2] = flat ? 0 : linear / sizes[0] / sizes[1];
}

uint64_t nth(uint64_t i, uint64_t count, bool reverse) { return reverse ? count - 1 - i : i; }

std::string_view lineOf(std::string_view text, uint32_t line) {
  while (--line)
    text.remove_prefix(text.find('\n') + 1);
  text.remove_prefix(text.find_first_not_of(" \t"));
  return text.substr(0, text.find('\n'));
}

/// Runs blocks one after another, in the same storage.
class Scheduler {
public:
  Scheduler(const Launch &launch, const Memory &memory, Statistics &statistics)
      : launch(launch), program(*launch.program), machine{program, memory, statistics, sectors},
        shared(program.sharedBytes), firstFrame(program.registers), threads(volume(launch.block)) {
    machine.storage = {nullptr, shared.data(), nullptr, const_cast<std::byte *>(program.constants.data()),
                       const_cast<std::byte *>(launch.parameters.data())};
    firstFrame.resize(firstFrame.size() + (program.localBytes + 7) / 8, kPoison);
    std::ranges::copy(launch.block, &firstFrame[kBlockSize]);
    std::ranges::copy(launch.grid, &firstFrame[kGridSize]);
  }

  void runBlock(uint64_t index, bool reverse) {
    block = index;
    setIndex(&firstFrame[kBlockIndex], index, launch.grid);
    poison(shared);
    for (Thread &thread : threads)
      thread.state = State::Ready;
    size_t numWarps = (threads.size() + kWarpSize - 1) / kWarpSize;
    do {
      for (size_t i = 0; i < numWarps; ++i) {
        std::span<Thread> rest = std::span(threads).subspan(nth(i, numWarps, reverse) * kWarpSize);
        runWarp(rest.first(std::min<size_t>(kWarpSize, rest.size())), reverse);
      }
    } while (passBarrier());
  }

private:
  void runWarp(std::span<Thread> warp, bool reverse) {
    do {
      for (size_t i = 0; i < warp.size(); ++i)
        if (Thread &thread = warp[nth(i, warp.size(), reverse)]; thread.state == State::Ready)
          runThread(thread);
    } while (passWarpInstruction(warp));
    std::ranges::sort(sectors);
    machine.statistics.sectors += std::ranges::unique(sectors).begin() - sectors.begin();
    sectors.clear();
  }

  void runThread(Thread &thread) {
    if (!thread.registers)
      start(thread);
    const Instruction *next = thread.at;
    uint64_t *registers = thread.registers;
    try {
      while (next)
        next = next->run(next, registers, thread);
    } catch (const Error &error) {
      thread.at = next;
      fault(thread, error);
    }
    if (thread.state == State::Ended)
      freeFrames.push_back(std::exchange(thread.registers, nullptr));
  }

  /// Frames are reused, so threads that never wait all run in the same one, in the cache.
  void start(Thread &thread) {
    if (freeFrames.empty())
      freeFrames.push_back(frames.emplace_back(std::make_unique_for_overwrite<uint64_t[]>(firstFrame.size())).get());
    thread.registers = freeFrames.back();
    freeFrames.pop_back();
    std::ranges::copy(firstFrame, thread.registers);
    setIndex(thread.registers + kThreadIndex, numberOf(thread), launch.block);
    thread.registers[kLane] = numberOf(thread) % kWarpSize;
    thread.local = reinterpret_cast<std::byte *>(thread.registers + program.registers.size());
    thread.machine = &machine;
    thread.at = &program.code[launch.kernel->start];
    thread.copies.clear();
  }

  /// Completes an instruction that all its lanes have reached. Returns false if no lane waits for its warp.
  bool passWarpInstruction(std::span<Thread> warp) {
    const Thread *stuck = nullptr;
    uint32_t absent = 0;
    for (Thread &thread : warp) {
      if (thread.state != State::WaitsForWarp)
        continue;
      if (!(thread.members >> numberOf(thread) % kWarpSize & 1))
        fault(thread, {CUDA_ERROR_ILLEGAL_INSTRUCTION, "the thread is not in its own member mask"});
      absent = thread.members;
      for (size_t lane = 0; lane < warp.size(); ++lane)
        if (waitTogether(thread, warp[lane]))
          absent &= ~(1U << lane);
      if (!absent) {
        pass(thread, warp);
        return true;
      }
      stuck = &thread;
    }
    if (stuck)
      neverReached(*stuck, numberOf(warp[0]) + std::countr_zero(absent));
    return false;
  }

  /// Returns false if all threads have ended.
  bool passBarrier() {
    auto waiter = std::ranges::find(threads, State::WaitsForBlock, &Thread::state);
    if (waiter == threads.end())
      return false;
    for (const Thread &thread : threads)
      if (!waitTogether(*waiter, thread))
        neverReached(*waiter, numberOf(thread));
    pass(*waiter, threads);
    return true;
  }

  static bool waitTogether(const Thread &a, const Thread &b) {
    return a.state == b.state && a.at == b.at && a.members == b.members;
  }

  void pass(const Thread &waiter, std::span<Thread> group) {
    try {
      waiter.collective(*waiter.at, group, waiter.members);
    } catch (const Error &error) {
      fault(waiter, error);
    }
    for (size_t i = 0; i < group.size(); ++i) {
      if (waiter.members >> i % kWarpSize & 1) {
        group[i].state = State::Ready;
        ++group[i].at;
      }
    }
  }

  [[noreturn]] void neverReached(const Thread &waiter, size_t other) const {
    std::string instead = other >= threads.size() ? "does not exist"
                          : threads[other].state == State::Ended
                              ? "has ended"
                              : "waits at line " + std::to_string(threads[other].at->line);
    fault(waiter,
          {CUDA_ERROR_ILLEGAL_INSTRUCTION, "it waits for thread " + std::to_string(other) + ", which " + instead});
  }

  [[noreturn]] void fault(const Thread &thread, const Error &error) const {
    fail(error.code, launch.kernel->name, ", block ", block, ", thread ", numberOf(thread), ", line ", thread.at->line,
         " `", lineOf(program.text, thread.at->line), "`: ", error.reason);
  }

  size_t numberOf(const Thread &thread) const { return &thread - threads.data(); }

  const Launch &launch;
  const Program &program;
  std::vector<uint64_t> sectors;
  Machine machine;
  uint64_t block = 0;
  std::vector<std::byte> shared;
  /// Registers and then local memory, as a thread of this block starts.
  std::vector<uint64_t> firstFrame;
  std::vector<std::unique_ptr<uint64_t[]>> frames;
  std::vector<uint64_t *> freeFrames;
  std::vector<Thread> threads;
};

} // namespace

void Launch::check() const {
  constexpr std::array<uint32_t, 3> kMaxGrid = {0x7fffffff, 65535, 65535}, kMaxBlock = {1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    if (grid[axis] == 0 || grid[axis] > kMaxGrid[axis])
      fail(CUDA_ERROR_INVALID_VALUE, "the grid's ", "xyz"[axis], " is ", grid[axis], ", not 1 to ", kMaxGrid[axis]);
    if (block[axis] == 0 || block[axis] > kMaxBlock[axis])
      fail(CUDA_ERROR_INVALID_VALUE, "the block's ", "xyz"[axis], " is ", block[axis], ", not 1 to ", kMaxBlock[axis]);
  }
  if (volume(block) > kernel->maxThreads)
    fail(CUDA_ERROR_INVALID_VALUE, "a block of ", volume(block), " threads, but the limit is ", kernel->maxThreads);
  if (kernel->requiredBlock[0] && block != kernel->requiredBlock)
    fail(CUDA_ERROR_INVALID_VALUE, "the block is not the one that .reqntid requires");
}

void Launch::run(const Memory &memory, Statistics &statistics, Order order) const {
  Scheduler scheduler(*this, memory, statistics);
  bool reverse = order == Order::Reverse;
  for (uint64_t i = 0, count = volume(grid); i < count; ++i) {
    uint64_t index = nth(i, count, reverse);
    scheduler.runBlock(index, reverse != (index % 2 == 1));
  }
}

} // namespace tj::driver
