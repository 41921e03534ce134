// Linked into every library: what js/custom/library.ts calls, beside RegisterCustomOps.
#include <cstdlib>
#include <exception>
#include <string>

#include "ontrain_custom_op.h"

// Room for one call's tensors, valid until it is asked for again. Null if there is no memory.
extern "C" __attribute__((export_name("ontrain_reserve"))) void* Reserve(size_t bytes) {
  constexpr size_t kAlignment = 16;
  static void* block = nullptr;
  static size_t capacity = 0;
  if (bytes > capacity) {
    std::free(block);
    block = std::aligned_alloc(kAlignment, bytes);
    capacity = block == nullptr ? 0 : bytes;
  }
  return block;
}

// Turns an exception into an error message.
extern "C" __attribute__((export_name("ontrain_invoke"))) const char* Invoke(OntrainFunction function,
                                                                             OntrainCall* call) {
  static std::string message;
  try {
    return function(call);
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  } catch (...) {
    return "it threw an exception that is not a std::exception";
  }
}
