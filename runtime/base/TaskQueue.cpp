#include "runtime/base/TaskQueue.h"

#include "runtime/base/Host.h"

#include <cstdio>
#include <utility>

namespace tj::runtime {

TaskQueue::~TaskQueue() {
  std::unique_lock lock(mutex);
  isClosing = true;
  changed.notify_all();
  lock.unlock();
  if (thread)
    pthread_join(*thread, nullptr);
}

void TaskQueue::add(Task task) {
  const std::lock_guard lock(mutex);
  auto main = [](void *queue) -> void * {
    static_cast<TaskQueue *>(queue)->serve();
    return nullptr;
  };
  if (!thread)
    thread = startThread(main, this);
  if (!thread)
    fail(TJ_ERROR_OUT_OF_MEMORY, "cannot start a thread");
  tasks.push_back(std::move(task));
  changed.notify_all();
}

void TaskQueue::noteFailure(tj_status status, const char *message) noexcept {
  const std::lock_guard lock(mutex);
  if (firstStatus != TJ_OK)
    return;
  firstStatus = status;
  std::snprintf(firstMessage, sizeof firstMessage, "%s", message);
}

void TaskQueue::wait() {
  std::unique_lock lock(mutex);
  if (thread && pthread_equal(*thread, pthread_self()) != 0)
    fail(TJ_ERROR_USAGE, "a callback of a context cannot wait for that context");
  changed.wait(lock, [&] { return tasks.empty(); });
  if (const tj_status status = std::exchange(firstStatus, TJ_OK); status != TJ_OK)
    fail(status, firstMessage);
}

void TaskQueue::serve() {
  std::unique_lock lock(mutex);
  while (changed.wait(lock, [&] { return isClosing || !tasks.empty(); }), !tasks.empty()) {
    const Task &task = tasks.front();
    lock.unlock();
    task();
    lock.lock();
    tasks.pop_front();
    changed.notify_all();
  }
}

} // namespace tj::runtime
