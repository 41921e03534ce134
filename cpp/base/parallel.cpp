#include "base/parallel.h"

#include <pthreadpool.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"

namespace ontrain {
namespace {

struct Pool {
  std::unique_ptr<pthreadpool, decltype(&pthreadpool_destroy)> threads{nullptr, pthreadpool_destroy};
  int thread_count = 1;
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

struct Loop {
  FunctionRef<void(int64_t)> task;
  std::byte* scratch;
};

void RunTask(void* context, size_t thread, size_t index) {
  const Loop& loop = *static_cast<Loop*>(context);
  task_scratch = loop.scratch + (thread * kThreadScratchBytes);
  loop.task(static_cast<int64_t>(index));
  task_scratch = nullptr;
}

}  // namespace

void SetThreadCount(int threads) {
  if (threads < 1) Fail(ErrorCode::kInvalidArgument, "The thread count must be at least 1, not ", threads, ".");
  Pool& pool = ThePool();
  pool.threads.reset();
  pool.thread_count = 1;
  pool.scratch = AllocateScratch(threads);
  if (threads == 1) return;
  pool.threads.reset(pthreadpool_create(static_cast<size_t>(threads)));
  if (!pool.threads) Fail(ErrorCode::kRuntime, "Could not start ", threads, " threads.");
  pool.thread_count = threads;
}

int ThreadCount() { return ThePool().thread_count; }

void ParallelFor(int64_t count, FunctionRef<void(int64_t)> task) {
  if (task_scratch != nullptr) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Pool& pool = ThePool();
  const std::scoped_lock lock(pool.turn);
  if (pool.scratch.data() == nullptr) pool.scratch = AllocateScratch(1);
  Loop loop{task, pool.scratch.data()};
  pthreadpool_parallelize_1d_with_thread(pool.threads.get(), RunTask, &loop, static_cast<size_t>(count), 0);
}

void ParallelRanges(int64_t size, int64_t grain, FunctionRef<void(int64_t, int64_t)> task) {
  ParallelFor(DivideRoundingUp(size, grain),
              [&](int64_t piece) { task(piece * grain, std::min(size, (piece + 1) * grain)); });
}

std::byte* ThreadScratch() { return task_scratch; }

}  // namespace ontrain
