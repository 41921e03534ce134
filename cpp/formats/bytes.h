#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "formats/stream.h"

namespace ontrain {

static_assert(std::endian::native == std::endian::little, "Files are little-endian, and are copied as they are.");

inline ByteSpan AsBytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view AsText(ByteSpan bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Cuts up to `count` bytes off the front of `bytes`, and gives them.
template <typename Byte>
std::span<Byte> TakeFront(std::span<Byte>& bytes, int64_t count) {
  const auto front = bytes.first(static_cast<size_t>(std::clamp<int64_t>(count, 0, std::ssize(bytes))));
  bytes = bytes.subspan(front.size());
  return front;
}

template <typename T>
T LoadUnaligned(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

}  // namespace ontrain
