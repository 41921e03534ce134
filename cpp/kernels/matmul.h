#pragma once

#include <cstdint>

#include "base/shape.h"
#include "base/tensor.h"
#include "kernels/gemm/matrix.h"

// Operands may be read up to a vector past their end.
namespace ontrain::kernels {

// y [batch..., m, n] = clamp(a [batch..., m, k] b [batch..., k, n] + addend [batch..., m, n]).
struct MatMulShape {
  // y's shape, which is not empty, and k.
  Shape shape;
  int64_t depth = 0;
  // One for each axis, in elements; the addend's are left empty when there is none. One of y's last two is 1.
  Shape a_strides;
  Shape b_strides;
  Shape addend_strides;
  Shape y_strides;
  gemm::Clamp clamp;
  // Halves must be one matrix with a dense axis, and y contiguous with several columns.
  DataType b_type = DataType::kFloat32;
};

class MatMul {
 public:
  explicit MatMul(MatMulShape shape);

  [[nodiscard]] int64_t WorkspaceBytes() const;
  // The addend may be null whatever the shape says, or y itself.
  void Run(const float* a, const void* b, const float* addend, float* y, float* workspace) const;

 private:
  MatMulShape shape_;
  // Whether shape_ describes the transposed product, y' = b' a'.
  bool swapped_ = false;
};

// y [m, n] = a [m, k] W', or when transposed y [m, k] = a [m, n] W, for W [n, k] in MatMulNBits's layout.
struct QuantizedShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // 2, 4 or 8.
  int bits = 4;
  // A power of two, and at least 16.
  int block_size = 32;
  bool transposed = false;
};

struct QuantizedWeights {
  const uint8_t* codes = nullptr;
  const float* scales = nullptr;
  // At most one of these is given.
  const uint8_t* packed_zero_points = nullptr;
  const float* zero_points = nullptr;
};

int64_t QuantizedWorkspaceBytes(const QuantizedShape& shape);
void QuantizedMatMul(const QuantizedShape& shape, const float* a, const QuantizedWeights& weights, float* y,
                     float* workspace);

}  // namespace ontrain::kernels
