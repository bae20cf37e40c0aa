// The state behind the API, and the way that each part of the API makes its functions known.
#pragma once

#include "test/cuda/driver/Stream.h"
#include "test/cuda/driver/ptx/Launch.h"

#include <cudaTypedefs.h>

#include <mutex>
#include <optional>
#include <unordered_map>

namespace tj::driver {

/// Live objects by their handles. No handle is given twice, so a stale one is always refused.
template <class T, class Handle> class Handles {
public:
  Handle add(T object) {
    auto handle = reinterpret_cast<Handle>(next += 16);
    objects.emplace(handle, std::move(object));
    return handle;
  }

  T &operator[](Handle handle) {
    auto found = objects.find(handle);
    if (found == objects.end())
      fail(CUDA_ERROR_INVALID_HANDLE, handle, " is not a live handle");
    return found->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects.erase(handle);
  }

  std::map<Handle, T> objects;

private:
  uintptr_t next = 0;
};

/// A device's primary context.
struct Context {
  explicit Context(int device) : device(device), memory(device) {}

  int device;
  Memory memory;
  bool retained = false;
  CUstream legacyStream = nullptr;
  /// With what is left on destroyed streams, which still runs.
  std::vector<std::shared_ptr<Queue>> queues;
  /// A kernel's fault, which every later call in the context returns.
  std::optional<Error> fault;
};

struct Module {
  Context *context;
  std::shared_ptr<const Program> program;
};

struct Function {
  CUmodule module;
  const Kernel *kernel;
};

struct Graph {
  struct Node {
    Work work;
    std::vector<size_t> dependencies{};
  };

  std::vector<Node> nodes;
};

struct Driver {
  static constexpr int kNumDevices = 2;

  std::mutex mutex;
  bool initialized = false, forked = false;
  std::array<Context, kNumDevices> contexts{Context(0), Context(1)};
  Handles<Stream, CUstream> streams;
  Handles<Module, CUmodule> modules;
  Handles<Function, CUfunction> functions;
  Handles<Graph, CUgraph> graphs;
  Statistics statistics;
  uint64_t kernelsRun = 0, branchesRun = 0;
  std::map<std::string, uint64_t, std::less<>> calls;
  std::string lastError;
};

/// Never destroyed, since static objects of the process may call the API as it exits.
Driver &driver();

/// The calling thread's context. Throws if it has none, or if a kernel has faulted in it.
Context &currentContext();

/// Throws unless the stream is of the current context.
Stream &streamOf(CUstream handle);

/// Queues `work`, or captures it.
void submit(CUstream handle, Work work);

/// Runs all work of the context.
void synchronize(Context &context);

/// Throws, and spoils the capture, if `stream` is capturing.
void refuseDuringCapture(Stream &stream);
/// The same for every stream, whatever the mode of its capture.
void refuseDuringAnyCapture();

/// A checked launch, with a copy of its arguments.
Work prepareLaunch(const CUDA_KERNEL_NODE_PARAMS &parameters);

/// Locks the driver, counts the call, and turns an `Error` into its code.
CUresult guardCall(const char *name, const std::function<void()> &call);

using EntryPoints = std::unordered_map<std::string_view, void *>;

template <class Pointer, auto Body> struct EntryPoint;
template <class... Arguments, auto Body> struct EntryPoint<CUresult (*)(Arguments...), Body> {
  static inline const char *name;
  static CUresult call(Arguments... arguments) {
    static_assert(std::is_same_v<decltype(Body), void (*)(Arguments...)>);
    return guardCall(name, [&] { Body(arguments...); });
  }
  static void addTo(EntryPoints &table, const char *baseName) {
    table[name = baseName] = reinterpret_cast<void *>(call);
  }
};

/// Offers `body` as the function that has had the base name `name` since `version`, with the header's signature.
#define TJ_OFFER(table, name, version, body) EntryPoint<PFN_##name##_v##version, body>::addTo(table, #name)

void offerContextApi(EntryPoints &table);
void offerMemoryApi(EntryPoints &table);
void offerStreamApi(EntryPoints &table);
void offerModuleApi(EntryPoints &table);
void offerGraphApi(EntryPoints &table);

} // namespace tj::driver
