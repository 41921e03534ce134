#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>

#include "base/text.h"

namespace ontrain {

enum class ErrorCode : uint8_t {
  kInvalidArgument,
  kInvalidModel,
  kInvalidCheckpoint,
  kUnsupported,
  kNotFound,
  kOutOfMemory,
  kStorage,
  kNonFinite,
  kCustomOp,
  kReleased,
  kRuntime,
};

// The code as OntrainError spells it, such as "INVALID_MODEL".
const char* NameOf(ErrorCode code);

// Every failure of the core but std::bad_alloc. The message names the cause and the way out.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

[[noreturn]] void ThrowError(ErrorCode code, std::initializer_list<TextPart> parts);

// Throws an Error whose message is Text(parts...).
template <typename... Parts>
[[noreturn]] void Fail(ErrorCode code, const Parts&... parts) {
  ThrowError(code, {TextPart(parts)...});
}

}  // namespace ontrain
