// Work that a thread of its own does in order.
#pragma once

#include "runtime/base/Failure.h"

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <pthread.h>

namespace tj::runtime {

/// Thread-safe. The thread starts with the first task.
class TaskQueue {
public:
  /// It may not throw.
  using Task = std::function<void()>;

  TaskQueue() = default;
  /// Waits for the tasks.
  ~TaskQueue();

  /// Throws a `Failure` if there is no thread to be had.
  void add(Task task);
  void noteFailure(tj_status status, const char *message) noexcept;
  /// Waits for the tasks, and throws the first failure that was noted since the last wait.
  void wait();

private:
  void serve();

  std::mutex mutex;
  std::condition_variable changed;
  /// The first is running.
  std::list<Task> tasks;
  std::optional<pthread_t> thread;
  bool isClosing = false;
  /// Not a `Failure`, as making one may itself fail.
  tj_status firstStatus = TJ_OK;
  char firstMessage[kMaxMessageBytes] = "";
};

} // namespace tj::runtime
