#include "kernels/layer_norm.h"

#include <algorithm>
#include <cmath>

#include "kernels/reduce.h"
#include "kernels/vector_math.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

// Rows whose terms of the parameters' gradients are added up by one thread.
constexpr int kGroupRows = 16;

AxisSplit PartialSumsOf(Rows rows) {
  return {.length = static_cast<int>(DivideRoundingUp(rows.count, kGroupRows)), .inner = rows.width};
}

// One row, and its statistics.
struct Row {
  const float* x;
  int width;
  float mean;
  float inverse_deviation;

  [[nodiscard]] Float4 Normalized(int i, int lanes) const {
    return (LoadPartial(x + i, lanes) - mean) * inverse_deviation;
  }
};

void AddParameterGradients(Row row, const float* dy, float* dscale, float* dbias) {
  ForEachVector(row.width, [=](int i, int lanes) {
    const Float4 gradient = LoadPartial(dy + i, lanes);
    StorePartial(dscale + i, MultiplyAdd(gradient, row.Normalized(i, lanes), LoadPartial(dscale + i, lanes)), lanes);
    StorePartial(dbias + i, gradient + LoadPartial(dbias + i, lanes), lanes);
  });
}

void InputGradient(Row row, bool centered, const float* dy, const float* scale, float* dx) {
  const auto scaled = [=](int i, int lanes) { return LoadPartial(dy + i, lanes) * LoadPartial(scale + i, lanes); };
  const auto count = static_cast<float>(row.width);
  const float shift = centered ? SumOfTerms(row.width, scaled) / count : 0;
  const Float4 slope = Splat(
      SumOfTerms(row.width, [=](int i, int lanes) { return scaled(i, lanes) * row.Normalized(i, lanes); }) / count);
  ForEachVector(row.width, [=](int i, int lanes) {
    const Float4 projected = NegatedMultiplyAdd(row.Normalized(i, lanes), slope, scaled(i, lanes) - shift);
    StorePartial(dx + i, projected * row.inverse_deviation, lanes);
  });
}

}  // namespace

void LayerNorm::Forward(const float* x, const float* scale, const float* bias, float epsilon, float* y, float* means,
                        float* inverse_deviations) const {
  const int width = rows.width;
  const auto count = static_cast<float>(width);
  ParallelItems(rows.count, (int64_t{2} * width) + 16, [=, this](int begin, int end) {
    for (ptrdiff_t index = begin; index < end; ++index) {
      Row row = {x + (index * width), width, 0, 1};
      if (centered)
        row.mean = SumOfTerms(width, [=](int i, int lanes) { return LoadPartial(row.x + i, lanes); }) / count;
      const float squares = SumOfTerms(width, [=](int i, int lanes) {
        const Float4 deviation = LoadPartial(row.x + i, lanes) - row.mean;
        return deviation * deviation;
      });
      row.inverse_deviation = 1 / std::sqrt((squares / count) + epsilon);
      ForEachVector(width, [=, result = y + (index * width)](int i, int lanes) {
        const Float4 offset = bias == nullptr ? Float4{} : LoadPartial(bias + i, lanes);
        StorePartial(result + i, MultiplyAdd(row.Normalized(i, lanes), LoadPartial(scale + i, lanes), offset), lanes);
      });
      if (means != nullptr) means[index] = row.mean;
      if (inverse_deviations != nullptr) inverse_deviations[index] = row.inverse_deviation;
    }
  });
}

int64_t LayerNorm::BackwardWorkspaceBytes() const {
  const AxisSplit partial = PartialSumsOf(rows);
  return (int64_t{2} * partial.length * partial.inner * int64_t{sizeof(float)}) +
         ReduceWorkspaceBytes(DataType::kFloat32, partial);
}

void LayerNorm::Backward(const float* dy, const float* x, const float* scale, const float* means,
                         const float* inverse_deviations, float* dx, float* dscale, float* dbias,
                         std::byte* workspace) const {
  const ptrdiff_t width = rows.width;
  const AxisSplit partial = PartialSumsOf(rows);
  const bool trains = dscale != nullptr || dbias != nullptr;
  auto* scale_sums = reinterpret_cast<float*>(workspace);
  float* bias_sums = trains ? scale_sums + (partial.length * width) : nullptr;
  ParallelItems(partial.length, int64_t{3} * kGroupRows * width, [&](int begin, int end) {
    if (trains) {
      std::fill(scale_sums + (begin * width), scale_sums + (end * width), 0.0F);
      std::fill(bias_sums + (begin * width), bias_sums + (end * width), 0.0F);
    }
    for (int index = begin * kGroupRows; index < std::min(rows.count, end * kGroupRows); ++index) {
      const Row row = {x + (index * width), rows.width, centered ? means[index] : 0, inverse_deviations[index]};
      const ptrdiff_t group = index / kGroupRows * width;
      if (trains) AddParameterGradients(row, dy + (index * width), scale_sums + group, bias_sums + group);
      InputGradient(row, centered, dy + (index * width), scale, dx + (index * width));
    }
  });
  const auto add_up = [&](const float* sums, float* total) {
    if (total == nullptr) return;
    Reduce(Reducer::kSum, DataType::kFloat32, partial, reinterpret_cast<const std::byte*>(sums),
           reinterpret_cast<std::byte*>(total), reinterpret_cast<std::byte*>(bias_sums + (partial.length * width)));
  };
  add_up(scale_sums, dscale);
  add_up(bias_sums, dbias);
}

}  // namespace ontrain::kernels
