#include <algorithm>
#include <cstring>

#include "kernels/gemm/driver.h"
#include "kernels/matmul.h"
#include "kernels/simd.h"

namespace ontrain::kernels {
namespace {

using gemm::Matrix;
using gemm::Range;
using simd::Float4;
using simd::Int4;
using simd::kLanes;

// Weights are decoded this many at a time. Every block holds a whole number of such groups.
constexpr int kGroup = 16;
constexpr int kGroupVectors = kGroup / kLanes;
constexpr int64_t kFewRows = 2;

// One row of W.
template <int kBits>
class Row {
 public:
  Row(const QuantizedShape& shape, const QuantizedWeights& weights, int64_t row) : block_size_(shape.block_size) {
    const int64_t blocks = DivideRoundingUp(shape.k, shape.block_size);
    row_.codes = weights.codes + (row * blocks * shape.block_size * kBits / 8);
    row_.scales = weights.scales + (row * blocks);
    if (weights.zero_points != nullptr) row_.zero_points = weights.zero_points + (row * blocks);
    if (weights.packed_zero_points != nullptr) {
      row_.packed_zero_points = weights.packed_zero_points + (row * DivideRoundingUp(blocks * kBits, 8));
    }
  }

  // Calls visit(k, weights) on each group that overlaps [begin, end).
  template <typename Visitor>
  [[gnu::always_inline]] void ForEachGroup(int begin, int end, const Visitor& visit) const {
    const Float4 places = kPlaces * simd::Constant(1);
    const Float4 inverse_places = 1.0F / places;
    const Int4 masks = kMasks | simd::ConstantInt(0);
    int k = begin / kGroup * kGroup;
    for (int block = begin / block_size_; k < end; ++block) {
      // Codes are masked where they lie in their word, and so come out times kPlaces, a power of two.
      const Float4 zero_point = ZeroPoint(block) * places;
      const Float4 scale = row_.scales[block] * inverse_places;
      for (const int stop = std::min(end, (block + 1) * block_size_); k < stop; k += kGroup) {
        Float4 weights[kGroupVectors];
        const uint8_t* bytes = row_.codes + (static_cast<size_t>(k) / kGroup * (kGroup * kBits / 8));
        for (int i = 0; i < kGroupVectors; ++i) weights[i] = (Codes(bytes, i, masks) - zero_point) * scale;
        visit(k, weights);
      }
    }
  }

 private:
  static constexpr int kMask = (1 << kBits) - 1;
  static constexpr int kShift = kBits == 8 ? 0 : kBits;
  static constexpr Float4 kPlaces = {1, 1 << kShift, 1 << (2 * kShift), 1 << (3 * kShift)};
  static constexpr Int4 kMasks = {kMask, kMask << kShift, kMask << (2 * kShift), kMask << (3 * kShift)};

  [[nodiscard]] float ZeroPoint(int block) const {
    if (row_.zero_points != nullptr) return row_.zero_points[block];
    if (row_.packed_zero_points == nullptr) return 1 << (kBits - 1);
    return static_cast<float>((row_.packed_zero_points[block * kBits / 8] >> (block * kBits % 8)) & kMask);
  }

  // One vector of a group.
  [[nodiscard]] static Float4 Codes(const uint8_t* group, int vector, Int4 masks) {
    if constexpr (kBits == 8) {
      uint8_t __attribute__((vector_size(kLanes))) codes;
      std::memcpy(&codes, group + (vector * kLanes), sizeof(codes));
      return simd::ToFloat(__builtin_convertvector(codes, Int4));
    } else {
      const int bit = vector * kLanes * kBits;
      int32_t word = 0;
      std::memcpy(&word, group + (bit / 32 * sizeof(word)), sizeof(word));
      return simd::ToFloat((simd::SplatInt(word) >> (bit % 32)) & masks);
    }
  }

  QuantizedWeights row_;
  int block_size_;
};

template <int kBits>
Matrix DequantizeBlock(const QuantizedShape& shape, const QuantizedWeights& weights, Range rows, Range columns,
                       float* scratch) {
  const int64_t first = columns.begin / kGroup * kGroup;
  const int64_t stride = RoundUp(columns.end() - first, kGroup) + kLanes;
  for (int64_t row = 0; row < rows.size; ++row) {
    float* line = scratch + (row * stride);
    const auto store = [&](int k, const Float4* group) {
      for (int i = 0; i < kGroupVectors; ++i) simd::Store(line + (k - first) + (i * kLanes), group[i]);
    };
    Row<kBits>(shape, weights, rows.begin + row)
        .ForEachGroup(static_cast<int>(columns.begin), static_cast<int>(columns.end()), store);
  }
  return {scratch + (columns.begin - first), stride};
}

// For generating tokens: the weights go from their codes straight into the sums. k is a multiple of kGroup.
template <int kBits>
void MultiplyByDotProducts(const QuantizedShape& shape, const float* a, const QuantizedWeights& weights, float* y) {
  gemm::ForEachRange(shape.n, static_cast<double>(shape.m * shape.k) / 2, [&](Range columns) {
    for (int64_t column = columns.begin; column < columns.end(); ++column) {
      const Row<kBits> codes(shape, weights, column);
      for (int64_t row = 0; row < shape.m; ++row) {
        const float* factors = a + (row * shape.k);
        Float4 sums[kGroupVectors] = {};
        codes.ForEachGroup(0, static_cast<int>(shape.k), [&](int k, const Float4* group) {
          for (int i = 0; i < kGroupVectors; ++i) {
            sums[i] = simd::MultiplyAdd(simd::Load(factors + k + (i * kLanes)), group[i], sums[i]);
          }
        });
        y[(row * shape.n) + column] = simd::SumOfLanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
      }
    }
  });
}

bool TakesDotProducts(const QuantizedShape& shape) {
  return !shape.transposed && shape.m <= kFewRows && shape.k % kGroup == 0;
}

gemm::Problem ProblemOf(const QuantizedShape& shape) {
  return {.m = shape.m,
          .n = shape.transposed ? shape.k : shape.n,
          .k = shape.transposed ? shape.n : shape.k,
          .left_cost = 0.25,
          .right_cost = 1.5,
          .streams = shape.transposed && shape.m <= kFewRows};
}

template <int kBits>
void Multiply(const QuantizedShape& shape, const float* a, const QuantizedWeights& weights, float* y,
              float* workspace) {
  if (TakesDotProducts(shape)) {
    MultiplyByDotProducts<kBits>(shape, a, weights, y);
    return;
  }
  const gemm::Problem problem = ProblemOf(shape);
  const auto left = [&](int64_t /*item*/, Range rows, Range depth, float* /*scratch*/) {
    return Matrix{a, problem.k}.From(rows.begin, depth.begin);
  };
  const auto right = [&](int64_t /*item*/, Range depth, Range columns, float* scratch) {
    const Matrix block = shape.transposed
                             ? DequantizeBlock<kBits>(shape, weights, depth, columns, scratch)
                             : DequantizeBlock<kBits>(shape, weights, columns, depth, scratch).Transposed();
    return gemm::StridedRight(problem, block, depth, columns, scratch + gemm::kSourceScratch);
  };
  const auto target = [&](int64_t /*item*/) { return gemm::Target{y, problem.n}; };
  gemm::Multiply(problem, {left, right, target}, workspace);
}

}  // namespace

int64_t QuantizedWorkspaceBytes(const QuantizedShape& shape) {
  return TakesDotProducts(shape) ? 0 : gemm::WorkspaceFloats(ProblemOf(shape)) * int64_t{sizeof(float)};
}

void QuantizedMatMul(const QuantizedShape& shape, const float* a, const QuantizedWeights& weights, float* y,
                     float* workspace) {
  if (shape.bits == 2) {
    Multiply<2>(shape, a, weights, y, workspace);
  } else if (shape.bits == 4) {
    Multiply<4>(shape, a, weights, y, workspace);
  } else {
    Multiply<8>(shape, a, weights, y, workspace);
  }
}

}  // namespace ontrain::kernels
