#include <algorithm>
#include <array>
#include <bit>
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
    const int64_t blocks = (shape.k + block_size_ - 1) >> std::countr_zero(static_cast<unsigned>(block_size_));
    row_.codes = weights.codes + (row * blocks * shape.block_size * kBits / 8);
    row_.scales = weights.scales + (row * blocks);
    if (weights.zero_points != nullptr) row_.zero_points = weights.zero_points + (row * blocks);
    if (weights.packed_zero_points != nullptr) {
      row_.packed_zero_points = weights.packed_zero_points + (row * DivideRoundingUp(blocks * kBits, 8));
    }
  }

  [[nodiscard]] const uint8_t* codes() const { return row_.codes; }
  [[nodiscard]] bool is_symmetric() const { return row_.zero_points == nullptr && row_.packed_zero_points == nullptr; }
  [[nodiscard]] float Scale(int block) const { return row_.scales[block]; }
  [[nodiscard]] float ZeroPoint(int block) const {
    if (row_.zero_points != nullptr) return row_.zero_points[block];
    if (row_.packed_zero_points == nullptr) return 1 << (kBits - 1);
    return static_cast<float>((row_.packed_zero_points[block * kBits / 8] >> (block * kBits % 8)) & kMask);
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
      const Float4 scale = Scale(block) * inverse_places;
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

// For generating tokens, codes go straight into the sums, 16 bytes at a time. Each lane's word gives its codes one by
// one, masked where they lie in a half of it, and a is laid out and scaled to match. A block's zero point and scale are
// applied to the sum.
template <int kBits>
struct Words {
  static constexpr int kCodes = 32 / kBits;
  static constexpr int kDepth = kLanes * kCodes;
  // For each kDepth elements of a: a vector for each code of a word, and then minus those vectors' sum, unscaled.
  static constexpr int kFloats = kDepth + kLanes;

  static constexpr int ShiftOf(int code) { return code * kBits % 16; }

  static void LayOut(const float* a, int depth, float* factors) {
    for (int first = 0; first < depth; first += kCodes) {
      float* lane = factors + (first / kDepth * kFloats) + (first / kCodes % kLanes);
      for (int code = 0; code < std::min(kCodes, depth - first); ++code) {
        lane[code * kLanes] = a[first + code] / static_cast<float>(1 << ShiftOf(code));
        lane[kDepth] -= a[first + code];
      }
    }
  }

  // The terms of the next kDepth codes, before their scale.
  [[gnu::always_inline]] static Float4 Terms(const uint8_t* codes, const float* factors, Float4 zero_points,
                                             const Int4* masks) {
    const Int4 words = simd::Load(reinterpret_cast<const int32_t*>(codes));
    Float4 sum = zero_points * simd::Load(factors + kDepth);
#pragma clang loop unroll(full)
    for (int code = 0; code < kCodes; ++code) {
      const Float4 masked = simd::ToFloat((code < kCodes / 2 ? words : words >> 16) & masks[code % (kCodes / 2)]);
      sum = simd::MultiplyAdd(masked, simd::Load(factors + (code * kLanes)), sum);
    }
    return sum;
  }

  // Two rows of W share the loads of a. The last two arguments give each lane's value, for a row's codes from k on.
  [[gnu::always_inline]] static std::array<float, 2> Dots(const Row<kBits> (&rows)[2], const float* factors, int depth,
                                                          const auto& zero_points, const auto& scales) {
    Int4 masks[kCodes / 2];
    for (int i = 0; i < kCodes / 2; ++i) masks[i] = simd::ConstantInt(((1 << kBits) - 1) << ShiftOf(i));
    Float4 totals[2] = {};
    for (int k = 0, byte = 0; k < depth; k += kDepth, byte += sizeof(Int4), factors += kFloats) {
      for (int i = 0; i < 2; ++i) {
        const Float4 terms = Terms(rows[i].codes() + byte, factors, zero_points(rows[i], k), masks);
        totals[i] = simd::MultiplyAdd(terms, scales(rows[i], k), totals[i]);
      }
    }
    return {simd::SumOfLanes(totals[0]), simd::SumOfLanes(totals[1])};
  }

  static std::array<float, 2> Dots(const Row<kBits> (&rows)[2], const float* factors, int depth, int block_size) {
    const int shift = std::countr_zero(static_cast<unsigned>(block_size));
    if (block_size < kDepth) {
      const auto by_lane = [=](float (Row<kBits>::*of_block)(int) const) {
        return [=](const Row<kBits>& row, int k) {
          Float4 values = {};
          for (int lane = 0; lane < kLanes && k < depth; ++lane, k += kCodes)
            values[lane] = (row.*of_block)(k >> shift);
          return values;
        };
      };
      return Dots(rows, factors, depth, by_lane(&Row<kBits>::ZeroPoint), by_lane(&Row<kBits>::Scale));
    }
    const auto scales = [=](const Row<kBits>& row, int k) { return simd::Splat(row.Scale(k >> shift)); };
    if (rows[0].is_symmetric()) {
      const Float4 middle = simd::Constant(rows[0].ZeroPoint(0));
      return Dots(rows, factors, depth, [=](const Row<kBits>&, int) { return middle; }, scales);
    }
    const auto zero_points = [=](const Row<kBits>& row, int k) { return simd::Splat(row.ZeroPoint(k >> shift)); };
    return Dots(rows, factors, depth, zero_points, scales);
  }
};

bool TakesDotProducts(const QuantizedShape& shape) { return !shape.transposed && shape.m <= kFewRows; }

// Room for a row of a, as any Words lay it out.
int64_t FactorFloats(const QuantizedShape& shape) {
  return RoundUp(shape.k, Words<2>::kDepth) / Words<8>::kDepth * Words<8>::kFloats;
}

template <int kBits>
void MultiplyByDotProducts(const QuantizedShape& shape, const float* a, const QuantizedWeights& weights, float* y,
                           float* factors) {
  const auto depth = static_cast<int>(shape.k);
  const int64_t stride = FactorFloats(shape);
  std::fill_n(factors, shape.m * stride, 0.0F);
  for (int64_t row = 0; row < shape.m; ++row) Words<kBits>::LayOut(a + (row * depth), depth, factors + (row * stride));
  gemm::ForEachRange(DivideRoundingUp(shape.n, 2), static_cast<double>(shape.m * shape.k) / 2, [&](Range pairs) {
    for (int64_t first = 2 * pairs.begin; first < 2 * pairs.end(); first += 2) {
      const int64_t second = std::min(first + 1, shape.n - 1);
      const Row<kBits> rows[] = {{shape, weights, first}, {shape, weights, second}};
      for (int64_t row = 0; row < shape.m; ++row) {
        const std::array<float, 2> sums = Words<kBits>::Dots(rows, factors + (row * stride), depth, shape.block_size);
        y[(row * shape.n) + first] = sums[0];
        y[(row * shape.n) + second] = sums[1];
      }
    }
  });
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
    MultiplyByDotProducts<kBits>(shape, a, weights, y, workspace);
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
  const int64_t floats =
      TakesDotProducts(shape) ? shape.m * FactorFloats(shape) : gemm::WorkspaceFloats(ProblemOf(shape));
  return floats * int64_t{sizeof(float)};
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
