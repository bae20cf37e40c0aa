// Keeps the last context for the next compile.
#include "compiler/ContextLease.h"

#include "compiler/ForkSafeMutex.h"

#include <utility>

namespace tj::compiler {

/// About fifty eager ops, or one model.
constexpr std::size_t kOpsPerContext = 1000;
/// What the passes and emitters add to even the smallest graph.
constexpr std::size_t kOpsPerLease = 16;

ContextLease::Entry *ContextLease::idle = nullptr;

ContextLease::ContextLease(std::size_t ops) {
  {
    std::lock_guard lock(forkSafeMutex());
    entry.reset(std::exchange(idle, nullptr));
  }
  if (!entry)
    entry = std::make_unique<Entry>();
  entry->opsServed += kOpsPerLease + ops;
}

ContextLease::~ContextLease() {
  std::lock_guard lock(forkSafeMutex());
  if (!idle && entry->opsServed < kOpsPerContext)
    idle = entry.release();
}

} // namespace tj::compiler
