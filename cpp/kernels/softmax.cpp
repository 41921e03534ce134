#include "kernels/softmax.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "kernels/vector_math.h"
#include "kernels/xnnpack_kernels.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

// Calls visit(row, offset of its first element).
template <typename Visit>
void ForEachRow(Rows rows, const Visit& visit) {
  ParallelItems(rows.count, (int64_t{4} * rows.width) + 16, [&](int begin, int end) {
    for (int row = begin; row < end; ++row) visit(row, ptrdiff_t{row} * rows.width);
  });
}

float ShiftOf(const float* x, int width) { return ShiftFor(LargestOf(x, width)); }

// Scales the terms of a sum so that they add up to `total`.
void Normalize(float* terms, int width, float sum, float total) { Scale(terms, width, sum == 0 ? 0 : total / sum); }

float LogOfSum(float sum) { return sum == 0 ? 0 : std::log(sum); }

}  // namespace

float LargestOf(const float* x, int width) {
  Float4 even = Splat(-kInfinity);
  Float4 odd = even;
  int i = 0;
  for (; i + (2 * kLanes) <= width; i += 2 * kLanes) {
    even = Max(even, Load(x + i));
    odd = Max(odd, Load(x + i + kLanes));
  }
  for (; i < width; i += kLanes) even = Max(even, LoadPartial(x + i, width - i, -kInfinity));
  even = Max(even, odd);
  return std::max(std::max(even[0], even[1]), std::max(even[2], even[3]));
}

float ShiftFor(float largest) { return largest == -kInfinity ? 0 : largest; }

float SumExponentials(const float* x, int width, float shift, float* terms) {
  // As in SumOfTerms, short blocks are summed in single precision, and the blocks in double.
  constexpr int kBlock = 256;
  float discarded[kBlock];
  double total = 0;
  for (int first = 0; first < width; first += kBlock) {
    float sum = 0;
    xnnpack::kSumExponentials(std::min(kBlock, width - first) * sizeof(float), x + first, &shift,
                              terms == nullptr ? discarded : terms + first, &sum, nullptr);
    total += sum;
  }
  return static_cast<float>(total);
}

void Scale(float* x, int width, float factor) {
  ForEachVector(width, [=](int i, int lanes) {
    StorePartial(x + i, ZeroIfSubnormal(LoadPartial(x + i, lanes) * factor), lanes);
  });
}

void Softmax(Rows rows, const float* x, float* y) {
  ForEachRow(rows, [=](int /*row*/, ptrdiff_t offset) {
    const float sum = SumExponentials(x + offset, rows.width, ShiftOf(x + offset, rows.width), y + offset);
    Normalize(y + offset, rows.width, sum, 1);
  });
}

void LogSoftmax(Rows rows, const float* x, float* y) {
  ForEachRow(rows, [=](int /*row*/, ptrdiff_t offset) {
    const float shift = ShiftOf(x + offset, rows.width);
    const float log_sum = LogOfSum(SumExponentials(x + offset, rows.width, shift, nullptr));
    ForEachVector(rows.width, [=](int i, int lanes) {
      StorePartial(y + offset + i, LoadPartial(x + offset + i, lanes) - shift - log_sum, lanes);
    });
  });
}

void SoftmaxGradient(Rows rows, const float* dy, const float* y, float* dx) {
  ForEachRow(rows, [=](int /*row*/, ptrdiff_t offset) {
    const float mean = SumOfTerms(rows.width, [=](int i, int lanes) {
      return LoadPartial(dy + offset + i, lanes) * LoadPartial(y + offset + i, lanes);
    });
    ForEachVector(rows.width, [=](int i, int lanes) {
      const Float4 gradient = (LoadPartial(dy + offset + i, lanes) - mean) * LoadPartial(y + offset + i, lanes);
      StorePartial(dx + offset + i, ZeroIfSubnormal(gradient), lanes);
    });
  });
}

void CrossEntropy(Rows rows, const float* logits, const int64_t* labels, const float* weights, float* gradient,
                  float* losses) {
  ForEachRow(rows, [=](int row, ptrdiff_t offset) {
    const float weight = weights[row];
    float loss = 0;
    if (weight == 0) {
      std::fill_n(gradient + offset, rows.width, 0.0F);
    } else {
      const ptrdiff_t labelled = offset + static_cast<ptrdiff_t>(labels[row]);
      const float shift = ShiftOf(logits + offset, rows.width);
      const float margin = shift - logits[labelled];
      const float sum = SumExponentials(logits + offset, rows.width, shift, gradient + offset);
      Normalize(gradient + offset, rows.width, sum, weight);
      gradient[labelled] -= weight;
      loss = weight * (margin + LogOfSum(sum));
    }
    if (losses != nullptr) losses[row] = loss;
  });
}

}  // namespace ontrain::kernels
