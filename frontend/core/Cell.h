// An array variable: what a Tensor holds, and what a NumPy stand-in and its views share.
#pragma once

#include "frontend/core/Buffer.h"
#include "ops/Graph.h"

namespace tj::frontend {

class Recorder;
struct SharingDoubt;

/// Counts recordings and their traces, so that they and cells can be put in order of time.
inline std::uint64_t recordingClock = 0;

/// Its value is in `buffer`, unless a recorder has a newer one pending.
struct Cell : RefCounted {
  Cell() = default;
  explicit Cell(Buffer buffer) : buffer(std::move(buffer)) {}
  ~Cell() override;

  bool hasMemory() const { return static_cast<bool>(buffer.storage); }
  DType dtype() const;
  int rank() const;
  tj_device device() const;
  /// True if others can see the memory, so that a new value must be written there.
  bool isShared() const { return isPinned || (hasMemory() && buffer.storage->loans > 0); }
  /// Gives the cell a computed value.
  void assign(Buffer value);
  /// Makes the memory safe to write, by a copy if another value uses it too.
  void makeWritable();

  Buffer buffer;
  /// What a file's listing calls it.
  std::string name;
  /// The user gave it that name, and no module did.
  bool hasOwnName = false;
  /// The memory is another library's, or was exported to one.
  bool isPinned = false;
  bool isReadOnly = false;

  Recorder *writer = nullptr;
  ValueId pendingValue = 0;
  int pendingSlot = 0;

  std::uint64_t madeAt = recordingClock;
  /// The recording that made the cell, or took it as an argument.
  std::uint64_t recording = 0;
  /// In that recording: how many loops and branches had begun before it, and a bit for each axis whose size is a
  /// symbol.
  std::uint32_t regionsBefore = 0;
  std::uint32_t dynamicAxes = 0;
  std::vector<std::shared_ptr<const SharingDoubt>> doubts;
};

using Cells = std::vector<Ref<Cell>>;

/// As `Cell::dynamicAxes`.
std::uint32_t symbolicAxesOf(const TensorType &type);

} // namespace tj::frontend
