// Lends out MLIR contexts.
#pragma once

#include "mlir/IR/MLIRContext.h"

namespace tj::compiler {

/// A single-threaded context, for the holder alone. Making one and loading its dialects is a quarter of a small
/// compile, but a context never frees its types and locations. So each serves a bounded number of ops and is dropped.
class ContextLease {
public:
  /// `ops` is about how many the holder will create.
  explicit ContextLease(std::size_t ops);
  ContextLease(const ContextLease &) = delete;
  ContextLease &operator=(const ContextLease &) = delete;
  /// The holder's IR and diagnostic handlers must be gone.
  ~ContextLease();

  mlir::MLIRContext &operator*() const { return entry->context; }

private:
  struct Entry {
    mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
    std::size_t opsServed = 0;
  };

  /// At most one is kept. Never destroyed: a thread may compile during exit.
  static Entry *idle;
  std::unique_ptr<Entry> entry;
};

} // namespace tj::compiler
