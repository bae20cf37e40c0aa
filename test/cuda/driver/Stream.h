// Work on a stream runs as late as it may: only once something waits for it. So a missing wait gives a wrong result.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace tj::driver {

using Work = std::function<void()>;

class Queue {
public:
  /// The end of the work that a queue had been given at some moment.
  struct Mark {
    bool isReached() const { return !queue || queue->started >= position; }

    /// Runs the work before the mark, and no other.
    void reach() const {
      while (!isReached()) {
        Work work = std::move(queue->pending.front());
        queue->pending.pop_front();
        ++queue->started;
        work();
      }
    }

    std::shared_ptr<Queue> queue;
    uint64_t position = 0;
  };

  void push(Work work) { pending.push_back(std::move(work)); }
  static Mark endOf(const std::shared_ptr<Queue> &queue) { return {queue, queue->started + queue->pending.size()}; }

private:
  std::deque<Work> pending;
  uint64_t started = 0;
};

struct Context;
struct Graph;

struct Stream {
  Queue::Mark end() const { return Queue::endOf(queue); }

  /// Makes later work wait for `mark`.
  void await(const Queue::Mark &mark) const {
    if (!mark.isReached())
      queue->push([mark] { mark.reach(); });
  }

  Context *context = nullptr;
  /// Whether it waits for the legacy stream, and that for it.
  bool blocking = true;
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  /// Where work goes instead, during a capture.
  std::shared_ptr<Graph> capture{};
  bool captureIsInvalid = false;
};

} // namespace tj::driver
