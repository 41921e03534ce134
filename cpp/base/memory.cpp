#include "base/memory.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace ontrain {
namespace {

std::atomic<int64_t> limit_bytes = limits::kHeapBytes;
std::atomic<int64_t> held_bytes = 0;
std::atomic<int64_t> peak_bytes = 0;

}  // namespace

void SetMemoryLimit(int64_t bytes) { limit_bytes = std::min(bytes, limits::kHeapBytes); }
int64_t FreeBufferBytes() { return limit_bytes - held_bytes; }
int64_t BufferBytes() { return held_bytes; }
int64_t PeakBufferBytes() { return peak_bytes; }
void ResetPeakBufferBytes() { peak_bytes = held_bytes.load(); }

Buffer::Buffer(int64_t bytes, std::string_view purpose) {
  if (bytes >= 0 && bytes <= limit_bytes - held_bytes) {
    size_ = static_cast<size_t>(bytes);
    const auto allocate = [&](size_t spare) {
      return static_cast<std::byte*>(
          ::operator new(size_ + kPadding + spare, std::align_val_t{kAlignment}, std::nothrow));
    };
    // Small objects nibble at the hole that a large buffer leaves. With a little to spare, it still takes an equal one
    // once the heap cannot grow.
    constexpr size_t kLarge = size_t{4} << 20U;
    constexpr size_t kSpare = size_t{64} << 10U;
    if (size_ >= kLarge && size_ <= SIZE_MAX - kPadding - kSpare) data_ = allocate(kSpare);
    if (data_ == nullptr) data_ = allocate(0);
  }
  if (data_ == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "Out of memory: ", bytes, " bytes are needed for ", purpose, ", beside ",
         held_bytes.load(), " in use. A smaller batch, shorter inputs, fewer trainable parameters, ",
         "releasing other sessions or a larger `maxMemoryBytes` would help, as would `recompute` if it is off.");
  }
  // Stray bits in lanes that a kernel discards could be subnormal, which is slow.
  std::memset(data_ + size_, 0, kPadding);
  peak_bytes = std::max(peak_bytes.load(), held_bytes += bytes);
}

Buffer::Buffer(Buffer&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer taken(std::move(other));
  std::swap(data_, taken.data_);
  std::swap(size_, taken.size_);
  return *this;
}

Buffer::~Buffer() {
  if (data_ == nullptr) return;
  held_bytes -= static_cast<int64_t>(size_);
  ::operator delete(data_, std::align_val_t{kAlignment});
}

}  // namespace ontrain
