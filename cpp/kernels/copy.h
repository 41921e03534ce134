#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"

namespace ontrain::kernels {

// On the calling thread. Unlike memcpy, which WebAssembly engines run outside the module, it is quick for short runs.
void CopyBytes(std::byte* target, const std::byte* source, size_t count);
// On the calling thread: target += source, for contiguous elements.
void AddElements(DataType type, std::byte* target, const std::byte* source, int count);
// On the pool.
void FillWithZeros(std::byte* target, int64_t count);

// Copies between two strided layouts of one shape. Strides count elements, and may be negative, or zero in the source.
class StridedCopy {
 public:
  // An axis, with those merged into it that both sides walk evenly.
  struct Dimension {
    int size = 1;
    int source = 0;
    int target = 0;
  };

  StridedCopy(DataType type, const Shape& shape, const Shape& source_strides, const Shape& target_strides);

  // The same copy, with its axes in the order that is quickest for Run.
  static StridedCopy InBestOrder(DataType type, const Shape& shape, const Shape& source_strides,
                                 const Shape& target_strides);

  // Outermost first, and at least two.
  [[nodiscard]] const std::vector<Dimension>& dimensions() const { return dimensions_; }
  // Whether the source is dense along the second axis from the end, and the target along the last.
  [[nodiscard]] bool transposes() const;

  // On the pool. With `add`, adds to the target.
  void Run(const std::byte* source, std::byte* target, bool add) const;
  // On the calling thread, for a contiguous target: writes its elements [begin, end) to the start of `part`.
  void Extract(const std::byte* source, std::byte* part, int begin, int end) const;

 private:
  void CopyRange(const std::byte* source, std::byte* target, int target_origin, int begin, int end, bool add) const;

  DataType type_;
  int size_ = 1;
  std::vector<Dimension> dimensions_;
};

}  // namespace ontrain::kernels
