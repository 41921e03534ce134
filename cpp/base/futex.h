#pragma once

#include <atomic>
#include <cstdint>

namespace ontrain {

#ifdef __wasm__
// The standard library would poll, so wasm/futex.cpp asks the host.
void FutexWait(std::atomic<uint32_t>& word, uint32_t seen);
void FutexWakeAll(std::atomic<uint32_t>& word);
#else
// Sleeps while `word` is `seen`, but may wake early.
inline void FutexWait(std::atomic<uint32_t>& word, uint32_t seen) { word.wait(seen); }
inline void FutexWakeAll(std::atomic<uint32_t>& word) { word.notify_all(); }
#endif

}  // namespace ontrain
