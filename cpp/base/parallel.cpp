#include "base/parallel.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace ontrain {
namespace {

struct Pool {
  std::optional<ThreadPool> threads;
  Buffer scratch;
  // Sessions on different threads share the pool and its scratch, one loop at a time.
  std::mutex turn;
};

Pool& ThePool() {
  static Pool pool;
  return pool;
}

// Set exactly while this thread runs a task.
thread_local std::byte* task_scratch = nullptr;

Buffer AllocateScratch(int threads) {
  return Buffer(int64_t{threads} * int64_t{kThreadScratchBytes}, "the threads' scratch space");
}

}  // namespace

void SetThreadCount(int threads) {
  if (threads < 1) Fail(ErrorCode::kInvalidArgument, "The thread count must be at least 1, not ", threads, ".");
  Pool& pool = ThePool();
  pool.threads.reset();
  pool.scratch = AllocateScratch(threads);
  pool.threads.emplace(threads);
}

int ThreadCount() { return ThePool().threads ? ThePool().threads->size() : 1; }

void ParallelFor(int64_t count, FunctionRef<void(int64_t)> task) {
  if (task_scratch != nullptr) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Pool& pool = ThePool();
  const std::scoped_lock lock(pool.turn);
  if (!pool.threads) SetThreadCount(1);
  pool.threads->Run(static_cast<uint32_t>(count), [task, scratch = pool.scratch.data()](int thread, uint32_t index) {
    task_scratch = scratch + (thread * kThreadScratchBytes);
    task(index);
    task_scratch = nullptr;
  });
}

void ParallelRanges(int64_t size, int64_t grain, FunctionRef<void(int64_t, int64_t)> task) {
  ParallelFor(DivideRoundingUp(size, grain),
              [&](int64_t piece) { task(piece * grain, std::min(size, (piece + 1) * grain)); });
}

std::byte* ThreadScratch() { return task_scratch; }

}  // namespace ontrain
