#include "kernels/softmax.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "kernels/vector_math.h"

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

// What to subtract from a row so that no exponential overflows. It skips NaN, which the sum then brings back.
float ShiftOf(const float* x, int width) {
  Float4 even = Splat(-kInfinity);
  Float4 odd = even;
  int i = 0;
  for (; i + (2 * kLanes) <= width; i += 2 * kLanes) {
    even = Max(even, Load(x + i));
    odd = Max(odd, Load(x + i + kLanes));
  }
  for (; i < width; i += kLanes) even = Max(even, LoadPartial(x + i, width - i, -kInfinity));
  even = Max(even, odd);
  const float largest = std::max(std::max(even[0], even[1]), std::max(even[2], even[3]));
  return largest == -kInfinity ? 0 : largest;
}

// The sum of exp(x - shift), whose terms go to `terms` unless it is null.
float SumExponentials(const float* x, int width, float shift, float* terms) {
  return SumOfTerms(width, [=](int i, int lanes) {
    const Float4 term = ExpOfNonPositive(LoadPartial(x + i, lanes, shift) - shift);
    if (terms != nullptr) StorePartial(terms + i, term, lanes);
    return term;
  });
}

// Scales the terms of a sum so that they add up to `total`.
void Normalize(float* terms, int width, float sum, float total) {
  const Float4 factor = Splat(sum == 0 ? 0 : total / sum);
  ForEachVector(width, [=](int i, int lanes) {
    StorePartial(terms + i, ZeroIfSubnormal(LoadPartial(terms + i, lanes) * factor), lanes);
  });
}

float LogOfSum(float sum) { return sum == 0 ? 0 : std::log(sum); }

}  // namespace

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
