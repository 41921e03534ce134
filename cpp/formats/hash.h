#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/tensor.h"

// XXH64 with seed 0. Stored files hold these values, so they never change.
namespace ontrain {

class Hasher {
 public:
  Hasher();
  void Write(std::span<const std::byte> bytes);
  // The hash of all written so far.
  [[nodiscard]] uint64_t Digest() const;

 private:
  // Room for xxHash's state, whose header is too large to include here.
  alignas(uint64_t) std::array<std::byte, 88> state_{};
};

uint64_t HashBytes(std::span<const std::byte> bytes);
// Of the type, the rank and the dimensions, each as an int64, and then the data.
uint64_t HashTensor(const Tensor& tensor);

}  // namespace ontrain
