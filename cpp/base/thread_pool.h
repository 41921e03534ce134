#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace ontrain {

// A loop waits for its tasks, and not for the threads. So a thread that the system has put aside, as a busy device
// often does, holds up at most the one task that it has begun.
class ThreadPool {
 public:
  using Task = FunctionRef<void(int thread, uint32_t index)>;

  // The caller is thread 0 of these.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { Stop(); }

  [[nodiscard]] int size() const { return static_cast<int>(shares_.size()); }
  // One loop at a time.
  void Run(uint32_t count, Task task);

 private:
  // A number that threads can wait on.
  struct alignas(64) Signal {
    void AwaitChange(uint32_t seen);
    void Wake();

    std::atomic<uint32_t> value = 0;
    std::atomic<int> sleepers = 0;
  };

  // A run of tasks that no thread has begun. Its owner takes them from the front, so that it meets the same data in one
  // loop after another, and others help from the back.
  struct alignas(64) Share {
    struct alignas(8) Range {
      uint32_t begin;
      uint32_t end;
    };
    bool Take(bool from_front, uint32_t& index);

    std::atomic<Range> range{};
  };

  void Serve(int thread);
  void Work(int thread);
  void Stop();

  // To be read only by a thread that has taken a task, which keeps the loop from ending.
  const Task* task_ = nullptr;
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  std::atomic<bool> stopping_ = false;
  Signal loops_;
  Signal unfinished_;
};

}  // namespace ontrain
