// A stand-in for NCCL. A communicator is a folder, in which each message is a file. Sending therefore never waits.
#include "runtime/collectives/NcclApi.h"
#include "test/cuda/libraries/StandIn.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <thread>
#include <utility>

using namespace tj::collectives::nccl;

namespace {

using Bytes = std::vector<std::byte>;

constexpr int kInvalidArgument = 4;

int numCalls = 0;
/// The receives of the open group.
std::vector<std::function<bool()>> postponed;
bool isInGroup = false;

struct Communicator {
  std::filesystem::path folder;
  int size, rank;
  std::map<std::pair<int, int>, int> numMessages = {};

  std::filesystem::path next(int from, int to, bool isSent) {
    const int number = numMessages[{isSent ? to : from, isSent}]++;
    return folder / (std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number));
  }

  bool send(const void *address, std::size_t count, int peer, void *stream) {
    Bytes bytes(count);
    if (count > 0 && !downloadBytes(bytes, address, static_cast<CUstream>(stream)))
      return false;
    const std::filesystem::path draft = folder / std::to_string(rank);
    std::ofstream(draft).write(reinterpret_cast<const char *>(bytes.data()), std::ssize(bytes));
    std::filesystem::rename(draft, next(rank, peer, true));
    return true;
  }

  Bytes receive(int peer) {
    const std::filesystem::path path = next(peer, rank, false);
    while (!std::filesystem::exists(path))
      std::this_thread::yield();
    Bytes bytes(std::filesystem::file_size(path));
    std::ifstream(path).read(reinterpret_cast<char *>(bytes.data()), std::ssize(bytes));
    return bytes;
  }
};

bool deliver(const Bytes &bytes, std::size_t expected, void *address, void *stream) {
  return bytes.size() == expected && (bytes.empty() || uploadBytes(bytes, address, static_cast<CUstream>(stream)));
}

int statusOf(bool isDone) {
  ++numCalls;
  return isDone ? 0 : kInvalidArgument;
}

/// Calls `action` with a zero of the type.
bool withType(int type, const auto &action) {
  return (type == kInt8 && action(std::int8_t())) || (type == kUint8 && action(std::uint8_t())) ||
         (type == kInt32 && action(std::int32_t())) || (type == kUint32 && action(std::uint32_t())) ||
         (type == kInt64 && action(std::int64_t())) || (type == kUint64 && action(std::uint64_t())) ||
         (type == kFloat32 && action(float())) || (type == kFloat64 && action(double()));
}

/// Without a `root`, every rank gets a result. `step` is the elements from one rank's part of the input to the next.
int combine(const void *in, void *out, std::size_t count, std::size_t step, int type, int reduction, int root,
            void *handle, void *stream) {
  auto &group = *static_cast<Communicator *>(handle);
  return statusOf(withType(type, [&]<typename T>(T) {
    for (int peer = 0; peer < group.size; ++peer)
      if ((root < 0 || peer == root) &&
          !group.send(static_cast<const T *>(in) + peer * step, count * sizeof(T), peer, stream))
        return false;
    if (root >= 0 && group.rank != root)
      return true;
    Bytes total = group.receive(0);
    for (int peer = 1; peer < group.size; ++peer) {
      const Bytes part = group.receive(peer);
      if (part.size() != total.size())
        return false;
      auto *a = reinterpret_cast<T *>(total.data());
      const auto *b = reinterpret_cast<const T *>(part.data());
      for (std::size_t i = 0; i < total.size() / sizeof(T); ++i)
        a[i] = reduction == kSum ? a[i] + b[i] : reduction == kMax ? std::max(a[i], b[i]) : std::min(a[i], b[i]);
    }
    return deliver(total, count * sizeof(T), out, stream);
  }));
}

} // namespace

// Whatever is only moved must come as bytes.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int tj_test_nccl_calls() { return numCalls; }

const char *ncclGetErrorString(int) { return "invalid argument"; }

int ncclGetUniqueId(UniqueId *id) {
  const char *parent = std::getenv("TJ_TEST_NCCL_FOLDER");
  std::snprintf(id->bytes, sizeof id->bytes, "%s/XXXXXX", parent ? parent : "");
  return statusOf(parent && mkdtemp(id->bytes));
}

int ncclCommInitRank(void **handle, int size, UniqueId id, int rank) {
  *handle = new Communicator{id.bytes, size, rank};
  return statusOf(std::filesystem::is_directory(id.bytes));
}

int ncclAllReduce(const void *in, void *out, std::size_t count, int type, int reduction, void *handle, void *stream) {
  return combine(in, out, count, 0, type, reduction, -1, handle, stream);
}

int ncclReduce(const void *in, void *out, std::size_t count, int type, int reduction, int root, void *handle,
               void *stream) {
  return combine(in, out, count, 0, type, reduction, root, handle, stream);
}

int ncclReduceScatter(const void *in, void *out, std::size_t count, int type, int reduction, void *handle,
                      void *stream) {
  return combine(in, out, count, count, type, reduction, -1, handle, stream);
}

int ncclBroadcast(const void *in, void *out, std::size_t count, int type, int root, void *handle, void *stream) {
  auto &group = *static_cast<Communicator *>(handle);
  bool isDone = type == kUint8;
  for (int peer = 0; group.rank == root && peer < group.size; ++peer)
    isDone &= group.send(in, count, peer, stream);
  return statusOf(isDone && deliver(group.receive(root), count, out, stream));
}

int ncclAllGather(const void *in, void *out, std::size_t count, int type, void *handle, void *stream) {
  auto &group = *static_cast<Communicator *>(handle);
  bool isDone = type == kUint8;
  for (int peer = 0; peer < group.size; ++peer)
    isDone &= group.send(in, count, peer, stream);
  for (int peer = 0; isDone && peer < group.size; ++peer)
    isDone = deliver(group.receive(peer), count, static_cast<char *>(out) + peer * count, stream);
  return statusOf(isDone);
}

int ncclSend(const void *in, std::size_t count, int type, int peer, void *handle, void *stream) {
  auto &group = *static_cast<Communicator *>(handle);
  // Outside a group, a real send waits for its receive.
  return statusOf(type == kUint8 && (isInGroup || peer != group.rank) && group.send(in, count, peer, stream));
}

int ncclRecv(void *out, std::size_t count, int type, int peer, void *handle, void *stream) {
  auto take = [=] { return deliver(static_cast<Communicator *>(handle)->receive(peer), count, out, stream); };
  if (isInGroup)
    postponed.emplace_back(take);
  return statusOf(type == kUint8 && (isInGroup || take()));
}

int ncclGroupStart() { return statusOf(!std::exchange(isInGroup, true)); }

int ncclGroupEnd() {
  const bool isDone = std::ranges::all_of(std::exchange(postponed, {}), [](const auto &take) { return take(); });
  return statusOf(std::exchange(isInGroup, false) && isDone);
}
}
// NOLINTEND(readability-identifier-naming)
