#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ontrain {

// Caps the bytes that all Buffers hold together.
void SetMemoryLimit(int64_t bytes);
// What that leaves for more.
int64_t FreeBufferBytes();
// The bytes that all Buffers hold now, and the most they have held since the last reset.
int64_t BufferBytes();
int64_t PeakBufferBytes();
void ResetPeakBufferBytes();

// An uninitialised block for tensor data. Every large allocation is one, so that it counts against the limit.
class Buffer {
 public:
  static constexpr size_t kAlignment = 64;
  // Vector kernels may read, but never write, this far past the end.
  static constexpr size_t kPadding = 64;

  Buffer() = default;
  // Fails with kOutOfMemory, naming the bytes and `purpose`.
  explicit Buffer(int64_t bytes, std::string_view purpose = "a tensor");
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace ontrain
