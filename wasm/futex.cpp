#include "base/futex.h"

#include <emscripten/emscripten.h>
#include <emscripten/threading.h>

#include <climits>
#include <cmath>

namespace ontrain {

// The caller would wait for ever on a thread that has died. Emscripten notices a trap whenever a wait begins, and
// js/runtime/module.ts a killed thread whenever the clock is read.
void FutexWait(std::atomic<uint32_t>& word, uint32_t seen) {
  const bool is_caller = emscripten_is_main_runtime_thread() != 0;
  if (emscripten_futex_wait(&word, seen, is_caller ? 200 : INFINITY) != 0 && is_caller) emscripten_get_now();
}

void FutexWakeAll(std::atomic<uint32_t>& word) { emscripten_futex_wake(&word, INT_MAX); }

}  // namespace ontrain
