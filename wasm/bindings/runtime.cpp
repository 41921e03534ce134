// What js/runtime needs of the core: threads, the memory limit and heap figures.
#include <emscripten/bind.h>
#include <emscripten/heap.h>
#include <malloc.h>

#include <cstdint>

#include "base/memory.h"
#include "base/parallel.h"

namespace ontrain {
namespace {

// Byte counts cross as doubles, which hold every size up to 4 GiB exactly.
void SetLimit(double bytes) { SetMemoryLimit(static_cast<int64_t>(bytes)); }
double HeapBytes() { return static_cast<double>(emscripten_get_heap_size()); }
double UsedBytes() { return static_cast<uint32_t>(mallinfo().uordblks); }

}  // namespace

EMSCRIPTEN_BINDINGS(runtime) {
  emscripten::function("setThreadCount", &SetThreadCount);
  emscripten::function("threadCount", &ThreadCount);
  emscripten::function("setMemoryLimit", &SetLimit);
  emscripten::function("heapBytes", &HeapBytes);
  emscripten::function("usedBytes", &UsedBytes);
}

}  // namespace ontrain
