#include "base/error.h"

#include <array>

namespace ontrain {

const char* NameOf(ErrorCode code) {
  static constexpr std::array kNames = {
      "INVALID_ARGUMENT", "INVALID_MODEL", "INVALID_CHECKPOINT", "UNSUPPORTED", "NOT_FOUND", "OUT_OF_MEMORY",
      "STORAGE",          "NON_FINITE",    "CUSTOM_OP",          "RELEASED",    "RUNTIME"};
  return kNames[static_cast<size_t>(code)];
}

void ThrowError(ErrorCode code, std::initializer_list<TextPart> parts) { throw Error(code, JoinParts(parts)); }

}  // namespace ontrain
