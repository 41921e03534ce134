#include "kernels/matmul.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/gemm/driver.h"
#include "kernels/gemm/packing.h"
#include "product_checks.h"

namespace ontrain::kernels {
namespace {

using checks::ExpectClose;
using checks::Filled;
using checks::kNan;
using checks::Noise;

// An operand with room for any strides, negative ones included.
struct Operand {
  Operand(Shape dimensions, Shape steps, uint64_t seed) : shape(std::move(dimensions)), strides(std::move(steps)) {
    int64_t size = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const int64_t span = std::max<int64_t>(shape[axis] - 1, 0) * strides[axis];
      size += std::abs(span);
      start -= std::min<int64_t>(span, 0);
    }
    values = Noise(size, seed);
  }

  [[nodiscard]] float* data() const { return strides.empty() ? nullptr : values.data<float>() + start; }
  [[nodiscard]] float* Item(int64_t item) const {
    float* first = data();
    for (int axis = static_cast<int>(shape.size()) - 3; axis >= 0; --axis) {
      first += item % shape[axis] * strides[axis];
      item /= shape[axis];
    }
    return first;
  }
  [[nodiscard]] gemm::Matrix Matrix(int64_t item) const {
    return {Item(item), strides[strides.size() - 2], strides.back()};
  }

  Shape shape;
  Shape strides;
  int64_t start = 0;
  Tensor values;
};

Shape With(Shape shape, int from_end, int64_t size) {
  shape[shape.size() - from_end] = size;
  return shape;
}

// With `in_place`, the addend is y itself.
void Check(const MatMulShape& shape, bool in_place = false) {
  SCOPED_TRACE(testing::PrintToString(std::vector{
      shape.shape, {shape.depth}, shape.a_strides, shape.b_strides, shape.addend_strides, shape.y_strides}));
  const Operand a(With(shape.shape, 1, shape.depth), shape.a_strides, 1);
  const Operand b(With(shape.shape, 2, shape.depth), shape.b_strides, 2);
  const Operand addend(shape.shape, shape.addend_strides, 3);
  const Operand y(shape.shape, shape.y_strides, 3);
  const int64_t m = shape.shape[shape.shape.size() - 2];
  const int64_t n = shape.shape.back();
  std::vector<double> expected(y.values.size());
  for (int64_t item = 0; item < ElementCount(shape.shape) / (m * n); ++item) {
    const gemm::Matrix left = a.Matrix(item);
    const gemm::Matrix right = b.Matrix(item);
    for (int64_t index = 0; index < m * n; ++index) {
      const int64_t i = index / n;
      const int64_t j = index % n;
      double sum = addend.data() == nullptr ? 0 : *addend.Matrix(item).At(i, j);
      for (int64_t k = 0; k < shape.depth; ++k) sum += double{*left.At(i, k)} * *right.At(k, j);
      expected[y.Matrix(item).At(i, j) - y.data()] = std::clamp<double>(sum, shape.clamp.low, shape.clamp.high);
    }
  }
  const MatMul product(shape);
  const auto run = [&] {
    Tensor result = in_place ? Noise(y.values.size(), 3) : Filled(y.values.size(), kNan);
    product.Run(a.data(), b.data(), in_place ? result.data<float>() : addend.data(), result.data<float>(),
                checks::Workspace(product.WorkspaceBytes()).data<float>());
    return result;
  };
  ExpectClose(checks::OnAnyThreads(run), expected);
}

MatMulShape Plain(int64_t m, int64_t n, int64_t k) {
  return {.shape = {m, n}, .depth = k, .a_strides = {k, 1}, .b_strides = {n, 1}, .y_strides = {n, 1}};
}

TEST(MatMulTest, MultipliesEveryTransposition) {
  const std::vector<Shape> sizes = {{1, 1, 1},   {1, 70, 33},  {3, 1100, 130}, {4, 9, 19},    {5, 7, 3},
                                    {37, 1, 21}, {50, 8, 300}, {13, 530, 18},  {101, 47, 70}, {6, 10, 5000}};
  for (const Shape& size : sizes) {
    for (int transposed = 0; transposed < 8; ++transposed) {
      MatMulShape shape = Plain(size[0], size[1], size[2]);
      if ((transposed & 1) != 0) shape.a_strides = {1, size[0]};
      if ((transposed & 2) != 0) shape.b_strides = {1, size[2]};
      if ((transposed & 4) != 0) shape.y_strides = {1, size[0]};
      Check(shape);
    }
  }
}

TEST(MatMulTest, TakesGapsRepeatsAndReversals) {
  for (const int64_t m : {2, 27}) {
    for (const Shape& strides : {Shape{90, 2}, {0, 1}, {1, 0}, {0, 0}, {-45, 1}, {45, -1}, {-1, 45}, {1, -45}}) {
      MatMulShape shape = Plain(m, 29, 22);
      shape.a_strides = strides;
      Check(shape);
      std::swap(shape.a_strides, shape.b_strides);
      Check(shape);
    }
  }
}

TEST(MatMulTest, AddsAndThenClamps) {
  for (const Shape& size : {Shape{14, 26, 9}, {2, 30, 40}, {14, 24, 600}, {6, 10, 5000}, {7, 1, 30}, {5, 6, 0}}) {
    MatMulShape shape = Plain(size[0], size[1], size[2]);
    shape.clamp = {-0.5, 6};
    for (const Shape& strides : {Shape{0, 1}, {1, 0}, {0, 0}, {1, size[0]}, {size[1], 1}}) {
      shape.addend_strides = strides;
      Check(shape);
    }
    Check(shape, true);
    shape.b_strides = {1, size[2]};
    Check(shape, true);
    shape.addend_strides = shape.y_strides = {1, size[0]};
    Check(shape, true);
  }
}

TEST(MatMulTest, MultipliesBatches) {
  // Attention's heads, read where they lie in [batch, tokens, heads, features].
  Check({.shape = {2, 3, 17, 17},
         .depth = 16,
         .a_strides = {816, 16, 48, 1},
         .b_strides = {816, 16, 1, 48},
         .addend_strides = {17, 0, 0, 1},
         .y_strides = {867, 289, 17, 1}});
  // One matrix on the right, and an addend whose rows do and do not merge with the batch.
  for (const int64_t m : {1, 5}) {
    for (const Shape& addend : {Shape{0, 0, 0, 1}, {0, 0, 8, 1}, {8, 0, 0, 1}}) {
      Check({{2, 3, m, 8}, 20, {60 * m, 20 * m, 20, 1}, {0, 0, 8, 1}, addend, {24 * m, 8 * m, 8, 1}});
    }
  }
  Check({{2, 5, 9}, 3000, {0, 3000, 1}, {27000, 9, 1}, {}, {45, 9, 1}});
}

TEST(MatMulTest, NeverClampsNanAway) {
  for (const Shape& size : {Shape{12, 24, 8}, {1, 5, 20}, {6, 10, 5000}}) {
    MatMulShape shape = Plain(size[0], size[1], size[2]);
    shape.clamp = {0, 6};
    const Tensor a = Noise(size[0] * size[2], 1);
    const Tensor y = Filled(size[0] * size[1], 0);
    a.data<float>()[0] = kNan;
    const MatMul product(shape);
    product.Run(a.data<float>(), Noise(size[1] * size[2], 2).data<float>(), nullptr, y.data<float>(),
                checks::Workspace(product.WorkspaceBytes()).data<float>());
    for (int64_t i = 0; i < y.size(); ++i) EXPECT_EQ(std::isnan(y.data<float>()[i]), i < size[1]) << i;
  }
}

TEST(GemmTest, GivesTheSameBitsWithEitherProcessorsTiles) {
  constexpr int kDepth = 11;
  const Tensor values = Noise(1000, 1);
  const Tensor panels = Filled(1000, 0);
  for (int rows = 1; rows <= 13; ++rows) {
    for (int columns = 1; columns <= 2 * gemm::kPanelWidth; ++columns) {
      const gemm::Panels right = gemm::PackPanels({values.data<float>(), 50}, kDepth, columns, panels.data<float>());
      const auto run = [&](gemm::Registers registers) {
        Tensor y = Filled(int64_t{rows} * columns, kNan);
        gemm::MultiplyBlock({values.data<float>(), kDepth}, right, {y.data<float>(), columns}, rows, columns, kDepth,
                            registers);
        return y;
      };
      EXPECT_TRUE(run(gemm::Registers::k16) == run(gemm::Registers::k32)) << rows << " by " << columns;
    }
  }
}

TEST(GemmTest, CutsLargeProductsForEightThreadsAndLeavesSmallOnesWhole) {
  for (const Shape& size : {Shape{64, 500, 784}, {512, 384, 384}, {128, 8, 576}, {32, 9, 50176}, {1, 1536, 576}}) {
    const gemm::Cut cut = gemm::CutOf({1, size[0], size[1], size[2], 0.25, 1, size[0] == 1});
    EXPECT_TRUE(cut.parallel);
    EXPECT_GE(cut.rows * cut.columns * cut.depth, 8) << testing::PrintToString(size);
  }
  EXPECT_FALSE(gemm::CutOf({4, 16, 16, 16, 0.25, 1}).parallel);
}

enum class ZeroPoints : uint8_t { kAbsent, kPacked, kFloat };

void CheckQuantized(const QuantizedShape& shape, ZeroPoints kind) {
  SCOPED_TRACE(testing::PrintToString(
      Shape{shape.m, shape.n, shape.k, shape.bits, shape.block_size, shape.transposed, static_cast<int>(kind)}));
  const int64_t blocks = DivideRoundingUp(shape.k, shape.block_size);
  const int64_t row_bytes = blocks * shape.block_size * shape.bits / 8;
  const Tensor bytes(DataType::kUint8, {shape.n * row_bytes});
  for (int64_t i = 0; i < bytes.size(); ++i) bytes.data<uint8_t>()[i] = static_cast<uint8_t>(MixKey(1, i));
  const auto code = [&](int64_t row_start, int64_t index) {
    return (bytes.data<uint8_t>()[row_start + (index * shape.bits / 8)] >> (index * shape.bits % 8)) %
           (1 << shape.bits);
  };
  const Tensor scales = Noise(shape.n * blocks, 2);
  const Tensor points = Noise(shape.n * blocks, 3);
  const int64_t depth = shape.transposed ? shape.n : shape.k;
  const int64_t columns = shape.transposed ? shape.k : shape.n;
  const Tensor a = Noise(shape.m * depth, 4);
  std::vector<double> expected(shape.m * columns);
  for (int64_t n = 0; n < shape.n; ++n) {
    for (int64_t k = 0; k < shape.k; ++k) {
      const int64_t block = k / shape.block_size;
      double point = 1 << (shape.bits - 1);
      if (kind == ZeroPoints::kPacked) point = code(n * DivideRoundingUp(blocks * shape.bits, 8), block);
      if (kind == ZeroPoints::kFloat) point = points.data<float>()[(n * blocks) + block];
      const double weight = (code(n * row_bytes, k) - point) * scales.data<float>()[(n * blocks) + block];
      for (int64_t m = 0; m < shape.m; ++m) {
        expected[(m * columns) + (shape.transposed ? k : n)] +=
            weight * a.data<float>()[(m * depth) + (shape.transposed ? n : k)];
      }
    }
  }
  const QuantizedWeights weights = {bytes.data<uint8_t>(), scales.data<float>(),
                                    kind == ZeroPoints::kPacked ? bytes.data<uint8_t>() : nullptr,
                                    kind == ZeroPoints::kFloat ? points.data<float>() : nullptr};
  const auto run = [&] {
    Tensor y = Filled(shape.m * columns, kNan);
    QuantizedMatMul(shape, a.data<float>(), weights, y.data<float>(),
                    checks::Workspace(QuantizedWorkspaceBytes(shape)).data<float>());
    return y;
  };
  ExpectClose(checks::OnAnyThreads(run), expected);
}

TEST(QuantizedMatMulTest, MultipliesByTheDequantizedMatrix) {
  for (const int bits : {2, 4, 8}) {
    for (const ZeroPoints kind : {ZeroPoints::kAbsent, ZeroPoints::kPacked, ZeroPoints::kFloat}) {
      for (const bool transposed : {false, true}) {
        CheckQuantized({1, 37, 80, bits, 16, transposed}, kind);
        CheckQuantized({2, 5, 75, bits, 32, transposed}, kind);
        CheckQuantized({2, 9, 290, bits, 128, transposed}, kind);
        CheckQuantized({7, 30, 530, bits, 128, transposed}, kind);
      }
    }
  }
  CheckQuantized({13, 300, 300, 4, 32, false}, ZeroPoints::kPacked);
  CheckQuantized({1, 40, 3100, 4, 32, true}, ZeroPoints::kPacked);
}

}  // namespace
}  // namespace ontrain::kernels
