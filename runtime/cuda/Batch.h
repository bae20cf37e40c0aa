// Launches that go to the GPU together: one by one at first, and as a CUDA graph once the same ones come again.
#pragma once

#include "runtime/cuda/Driver.h"

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace tj::runtime::cuda {

/// Launches in order, each with all that the driver needs. Every parameter has 64 bits.
struct Batch {
  struct Command {
    /// The step that it comes from, if any. It tells apart the parts of a plan that launch the same kernels.
    const void *origin;
    CUfunction kernel;
    unsigned blocks, threads;
    std::size_t firstWord, numWords, firstUse, numUses;
  };
  struct Use {
    CUdeviceptr begin, end;
    bool isWritten;
  };

  /// Kernels stride by the grid, so it may have fewer blocks than are wanted.
  void add(const void *origin, CUfunction kernel, std::int64_t blocks, unsigned threads);
  /// These two give the latest launch its next parameter.
  void pass(std::int64_t word) {
    words.push_back(word);
    ++commands.back().numWords;
  }
  void pass(const void *address) { pass(reinterpret_cast<std::int64_t>(address)); }
  /// Says what memory the latest launch touches. One that says nothing may touch any.
  void use(const void *address, std::int64_t bytes, bool isWritten) {
    uses.push_back({addressOf(address), addressOf(address) + bytes, isWritten});
    ++commands.back().numUses;
  }
  std::span<const Use> usesOf(std::size_t command) const {
    return std::span(uses).subspan(commands[command].firstUse, commands[command].numUses);
  }

  void launchEach(const Stream &stream) const;

  std::vector<Command> commands;
  std::vector<std::int64_t> words;
  std::vector<Use> uses;
};

/// The command `to` waits for the command `from`.
struct Edge {
  std::size_t from, to;
  bool operator==(const Edge &) const = default;
};
/// In the order of `to`.
using Edges = std::vector<Edge>;

/// The CUDA graphs of the batches that one plan has made. Thread-safe.
///
/// A graph is built node by node and not captured, so any stream will do and other threads are not restricted. Batches
/// with the same kernels and edges share one, whose nodes are updated where addresses, sizes or grids differ.
class Replays {
public:
  Replays();
  ~Replays();

  void launch(const Stream &stream, const Batch &batch);

private:
  class Replay;

  std::mutex mutex;
  /// By a hash of the stream and the kernels. Null for a batch that has come only once.
  std::map<std::uint64_t, std::unique_ptr<Replay>> seen;
};

} // namespace tj::runtime::cuda
