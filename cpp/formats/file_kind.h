#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "base/limits.h"

// Names the file that was given by mistake, from its first bytes.
namespace ontrain {

enum class FileKind : uint8_t { kModel, kCheckpoint, kAdapter, kExternalData };

// As much of a file's start as is looked at.
inline constexpr int64_t kSignatureBytes = 64;

// Fails with `code` if the file is empty, or is recognisably not of the kind `expected`. Signatures are short, so this
// is for a file that has already proved unreadable. `subject` is such as "The model".
void FailIfOtherKind(std::string_view start, FileKind expected, std::string_view subject, ErrorCode code);

// Fails with kUnsupported past the limit.
void CheckFileSize(int64_t bytes, std::string_view subject, int64_t limit = limits::kFileBytes,
                   std::string_view advice = "");

}  // namespace ontrain
