#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"

namespace ontrain {

// Starts or stops the process's pool. The caller counts as one thread. Not to be called while a loop runs.
void SetThreadCount(int threads);
int ThreadCount();

// Runs task(0) ... task(count - 1) on the pool and waits for them. Callers cut their work by shape alone, never by
// ThreadCount, so that results have the same bits on any number of threads. A single task, or a loop inside a task,
// runs in place without waking the pool. Tasks must not throw or allocate.
void ParallelFor(int64_t count, FunctionRef<void(int64_t)> task);

// Cuts [0, size) into ranges of `grain` items and runs task(begin, end) on each.
void ParallelRanges(int64_t size, int64_t grain, FunctionRef<void(int64_t, int64_t)> task);

inline constexpr size_t kThreadScratchBytes = size_t{1} << 20;
// The calling thread's own kThreadScratchBytes, aligned as a Buffer is. Valid inside a task.
std::byte* ThreadScratch();

}  // namespace ontrain
