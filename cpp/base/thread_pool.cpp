#include "base/thread_pool.h"

#include <system_error>

#include "base/error.h"
#include "base/futex.h"

namespace ontrain {
namespace {

// About 0.1 ms, which spans the gap between two kernels. Any longer, a thread would keep a core from the page.
constexpr int kSpins = 10'000;

}  // namespace

void ThreadPool::Signal::AwaitChange(uint32_t seen) {
  // WebAssembly has no pause instruction. A fence leaves the core to its other hardware thread for as long.
  for (int spin = 0; spin < kSpins && value == seen; ++spin) std::atomic_thread_fence(std::memory_order_acquire);
  if (value != seen) return;
  ++sleepers;
  while (value == seen) FutexWait(value, seen);
  --sleepers;
}

void ThreadPool::Signal::Wake() {
  if (sleepers > 0) FutexWakeAll(value);
}

bool ThreadPool::Share::Take(bool from_front, uint32_t& index) {
  for (Range left = range; left.begin < left.end;) {
    index = from_front ? left.begin : left.end - 1;
    if (range.compare_exchange_weak(left, from_front ? Range{index + 1, left.end} : Range{left.begin, index}))
      return true;
  }
  return false;
}

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  threads_.reserve(threads - 1);
  try {
    for (int thread = 1; thread < threads; ++thread) threads_.emplace_back([this, thread] { Serve(thread); });
  } catch (const std::system_error&) {
    Stop();
    Fail(ErrorCode::kRuntime, "Could not start ", threads, " threads.");
  }
}

void ThreadPool::Run(uint32_t count, Task task) {
  if (count <= 1 || threads_.empty()) {
    for (uint32_t index = 0; index < count; ++index) task(0, index);
    return;
  }
  task_ = &task;
  unfinished_.value = count;
  const auto start = [&](size_t thread) { return static_cast<uint32_t>(uint64_t{count} * thread / shares_.size()); };
  for (size_t thread = 0; thread < shares_.size(); ++thread) shares_[thread].range = {start(thread), start(thread + 1)};
  ++loops_.value;
  loops_.Wake();
  Work(0);
  for (uint32_t left = unfinished_.value; left > 0; left = unfinished_.value) unfinished_.AwaitChange(left);
}

void ThreadPool::Serve(int thread) {
  for (uint32_t seen = loops_.value; !stopping_; seen = loops_.value) {
    Work(thread);
    loops_.AwaitChange(seen);
  }
}

void ThreadPool::Work(int thread) {
  uint32_t finished = 0;
  for (int turn = 0; turn < size(); ++turn) {
    Share& share = shares_[(thread + turn) % size()];
    for (uint32_t index = 0; share.Take(turn == 0, index); ++finished) (*task_)(thread, index);
  }
  if (finished > 0 && unfinished_.value.fetch_sub(finished) == finished) unfinished_.Wake();
}

void ThreadPool::Stop() {
  stopping_ = true;
  ++loops_.value;
  loops_.Wake();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace ontrain
