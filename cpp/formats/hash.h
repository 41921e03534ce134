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
  std::array<uint64_t, 11> state_{};
};

uint64_t HashBytes(std::span<const std::byte> bytes);
// Of the type, the rank and the dimensions, each as an int64, and then the data.
uint64_t HashTensor(const Tensor& tensor);

}  // namespace ontrain
