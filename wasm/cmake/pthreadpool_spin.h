// Included before each of pthreadpool's sources. Its threads spin a million times, tens of milliseconds, before they
// sleep. A browser has other threads to run, and a spinning one keeps a core from the very thread that it waits for.
#include "threadpool-common.h"

#undef PTHREADPOOL_SPIN_WAIT_ITERATIONS
#define PTHREADPOOL_SPIN_WAIT_ITERATIONS 10000

#ifdef __EMSCRIPTEN__
#include <emscripten/emscripten.h>
#include <emscripten/threading.h>
#include <errno.h>

// The caller would wait for ever on a thread that has died. Emscripten notices a trap whenever a wait begins, and
// js/runtime/module.ts a killed thread whenever the clock is read.
static inline int wait_in_slices(volatile void* address, uint32_t value, double milliseconds) {
  if (!emscripten_is_main_runtime_thread()) return emscripten_futex_wait(address, value, milliseconds);
  const int result = emscripten_futex_wait(address, value, 200);
  if (result == -ETIMEDOUT) emscripten_get_now();
  return result;
}
#define emscripten_futex_wait wait_in_slices
#endif
