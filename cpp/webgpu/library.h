#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/text.h"

namespace ontrain::webgpu {

// The source, and those functions of the library that it calls.
std::string WithLibrary(std::string source);

// The text with every `mark` replaced.
std::string Filled(std::string_view text, char mark, std::string_view replacement);

std::string FormatParts(std::string_view pattern, std::initializer_list<TextPart> parts);

// The pattern with its $0, $1... replaced by the parts.
template <typename... Parts>
std::string Format(std::string_view pattern, const Parts&... parts) {
  return FormatParts(pattern, {TextPart(parts)...});
}

}  // namespace ontrain::webgpu
