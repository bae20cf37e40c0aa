// The fork-join pool, and what it learns of the machine.
#include "runtime/base/ThreadPool.h"

#include "runtime/base/Host.h"
#include "test/TemporaryFolder.h"

#include <catch2/catch.hpp>

#include <atomic>
#include <cstring>
#include <fstream>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace tj::runtime {
namespace {

constexpr std::int64_t kMuchWork = 100'000'000;

struct WithThreads {
  explicit WithThreads(int count) { setThreadCount(count); }
  ~WithThreads() { setThreadCount(0); }
};

bool runsEachTaskOnce(std::int64_t tasks, std::int64_t work, std::int64_t grain) {
  Kernel count = [](void *const *buffers, const std::int64_t *, std::int64_t begin, std::int64_t end, void *) {
    for (std::int64_t i = begin; i < end; ++i)
      ++static_cast<int *>(buffers[0])[i];
    return begin < end ? 0 : 1;
  };
  std::vector<int> counts(tasks);
  void *buffer = counts.data();
  return runJob({count, &buffer, nullptr, tasks, work, grain, 0}, nullptr) == 0 && counts == std::vector<int>(tasks, 1);
}

/// Returns only once `threads` threads are inside the kernel at the same time. All but the caller report a failure.
std::int32_t meet(std::int64_t threads) {
  constexpr std::size_t kScratchBytes = 256;
  Kernel wait = [](void *const *buffers, const std::int64_t *sizes, std::int64_t begin, std::int64_t, void *scratch) {
    std::memset(scratch, static_cast<int>(begin), kScratchBytes);
    auto &arrived = *static_cast<std::atomic<std::int64_t> *>(buffers[0]);
    ++arrived;
    while (arrived < sizes[0])
      std::this_thread::yield();
    bool isPrivate = *static_cast<char *>(scratch) == begin && reinterpret_cast<std::uintptr_t>(scratch) % 64 == 0;
    return (begin != 0 ? 1 : 0) | (isPrivate ? 0 : 2);
  };
  std::atomic<std::int64_t> arrived = 0;
  void *buffer = &arrived;
  alignas(64) char scratch[kScratchBytes];
  return runJob({wait, &buffer, &threads, threads, kMuchWork, 1, kScratchBytes}, scratch);
}

TEST_CASE("every task runs once, however the job is cut") {
  const WithThreads threads(GENERATE(1, 2, 3, 8));
  bool isRight = true;
  for (int round = 0; round < 20; ++round)
    for (std::int64_t tasks : {1, 2, 3, 7, 64, 1001})
      for (std::int64_t work : {std::int64_t{0}, 3 * kMinWorkPerThread, kMuchWork})
        for (std::int64_t grain : {0, 1, 5, 10'000})
          isRight &= runsEachTaskOnce(tasks, work, grain);
  CHECK(isRight);
}

TEST_CASE("a range near the limit of 64 bits is covered") {
  const WithThreads threads(3);
  Kernel add = [](void *const *buffers, const std::int64_t *, std::int64_t begin, std::int64_t end, void *) {
    *static_cast<std::atomic<std::int64_t> *>(buffers[0]) += end - begin;
    return begin < end ? 0 : 1;
  };
  std::atomic<std::int64_t> total = 0;
  void *buffer = &total;
  CHECK(runJob({add, &buffer, nullptr, INT64_MAX, INT64_MAX, 1, 0}, nullptr) == 0);
  CHECK(total == INT64_MAX);
}

TEST_CASE("workers take part, also after they have slept, and their failures count") {
  const WithThreads threads(4);
  CHECK(meet(4) == 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(meet(4) == 1);
}

TEST_CASE("a child of fork gets workers of its own") {
  const WithThreads threads(2);
  REQUIRE(meet(2) == 1);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(meet(2) == 1 && runsEachTaskOnce(1000, kMuchWork, 1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("limits come from the process's cgroup and its ancestors") {
  test::TemporaryFolder root;
  auto write = [&](const char *path, const char *text) {
    std::filesystem::create_directories((root.path / path).parent_path());
    std::ofstream(root.path / path) << text;
  };
  const int unlimited = usableCores(root.path);
  SECTION("version 2") {
    write("proc/self/cgroup", "0::/pod/job\n");
    write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    CHECK(usableCores(root.path) == unlimited);
    write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    write("sys/fs/cgroup/memory.max", "1000000\n");
  }
  SECTION("version 1") {
    write("proc/self/cgroup", "4:memory:/job\n2:cpu,cpuacct:/\n");
    write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(usableCores(root.path) == unlimited);
    write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
    write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000000\n");
  }
  CHECK(usableCores(root.path) == 1);
  CHECK(usableMemory(root.path) == 1'000'000);
}

} // namespace
} // namespace tj::runtime
