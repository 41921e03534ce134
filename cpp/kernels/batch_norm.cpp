#include "kernels/batch_norm.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "kernels/simd.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

// Rows that share one load of their columns' constants.
constexpr int kBandRows = 16;

// Each group of rows is summed in single precision by one thread, and the groups in double.
int GroupRows(Rows rows) {
  return static_cast<int>(std::clamp<int64_t>(RoundUp(rows.count / 16, kBandRows), kBandRows, 256));
}
int GroupCount(Rows rows) { return static_cast<int>(DivideRoundingUp(rows.count, GroupRows(rows))); }

// Arrays with an element for each column.
struct Workspace {
  static constexpr int kFloatArrays = 4;

  Workspace(Rows rows, std::byte* memory)
      : first_total(reinterpret_cast<double*>(memory)),
        second_total(first_total + rows.width),
        mean(reinterpret_cast<float*>(second_total + rows.width)),
        gain(mean + rows.width),
        shift(gain + rows.width),
        slope(shift + rows.width),
        sums(slope + rows.width) {
    std::fill(first_total, second_total + rows.width, 0.0);
  }

  double* first_total;
  double* second_total;
  float* mean;
  float* gain;
  float* shift;
  float* slope;
  // Two such arrays for each group.
  float* sums;
};

// Reads a float of each cache line. WebAssembly cannot prefetch, and the processor does so well only for reads in
// order, which a band's are not: this halves the time for tensors that are not in the cache.
[[gnu::always_inline]] inline void BringIntoCache(std::initializer_list<const volatile float*> tensors, ptrdiff_t begin,
                                                  ptrdiff_t end) {
  constexpr int kLineFloats = 16;
  for (ptrdiff_t i = begin; i < end; i += kLineFloats) {
    for (const volatile float* tensor : tensors) [[maybe_unused]]
      const float value = tensor[i];
  }
}

// Calls visit(offset, end, column, lanes) for each vector of columns in each band of the rows [first, last). The
// vector's elements in `tensors` are at offset, offset + width, ..., before `end`.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachBand(int first, int last, int width,
                                               std::initializer_list<const volatile float*> tensors,
                                               const Visit& visit) {
  for (int row = first; row < last; row += kBandRows) {
    const ptrdiff_t offset = ptrdiff_t{row} * width;
    const ptrdiff_t end = ptrdiff_t{std::min(last, row + kBandRows)} * width;
    BringIntoCache(tensors, offset, end);
    ForEachVector(width, [&](int column, int lanes) { visit(offset + column, end, column, lanes); });
  }
}

// Calls visit(first row, last row, sums) for each group, with its two arrays of sums set to zero.
void ForEachGroup(Rows rows, float* sums, FunctionRef<void(int, int, float*)> visit) {
  const int size = GroupRows(rows);
  ParallelItems(GroupCount(rows), int64_t{size} * rows.width, [&](int begin, int end) {
    std::fill(sums + (ptrdiff_t{2} * begin * rows.width), sums + (ptrdiff_t{2} * end * rows.width), 0.0F);
    for (int group = begin; group < end; ++group) {
      visit(group * size, std::min(rows.count, (group + 1) * size), sums + (ptrdiff_t{2} * group * rows.width));
    }
  });
}

void AddTo(float* target, Float4 value, int lanes) { StorePartial(target, LoadPartial(target, lanes) + value, lanes); }

float InverseDeviation(float variance, float epsilon) { return 1 / std::sqrt(variance + epsilon); }

// What turns x into y. The backward pass repeats it to the bit, to know what was clamped.
struct Transform {
  const float* mean;
  const float* gain;
  const float* bias;
  Bounds bounds;

  struct Vector {
    Float4 mean, gain, bias, low, high;

    [[nodiscard]] Float4 Unclamped(Float4 deviation) const { return MultiplyAdd(deviation, gain, bias); }
    [[nodiscard]] Float4 Passed(Float4 dy, Float4 deviation) const {
      const Float4 y = Unclamped(deviation);
      return Keep((y > low) & (y < high), dy);
    }
  };

  [[nodiscard]] Vector At(int column, int lanes) const {
    return {LoadPartial(mean + column, lanes), LoadPartial(gain + column, lanes), LoadPartial(bias + column, lanes),
            Splat(bounds.low), Splat(bounds.high)};
  }
};

// Totals each column's deviations from its first element, and their squares. Within a group, deviations are taken
// from the group's own first row: it is close enough to the group's mean that single precision loses nothing.
void TotalDeviations(Rows rows, const float* x, const Workspace& space) {
  const int width = rows.width;
  ForEachGroup(rows, space.sums, [=](int first, int last, float* sums) {
    const float* pivots = x + (ptrdiff_t{first} * width);
    ForEachBand(first, last, width, {x}, [=](ptrdiff_t offset, ptrdiff_t end, int column, int lanes) {
      const Float4 pivot = LoadPartial(pivots + column, lanes);
      Float4 sum = {};
      Float4 squares = {};
      for (; offset < end; offset += width) {
        const Float4 deviation = LoadPartial(x + offset, lanes) - pivot;
        sum += deviation;
        squares = MultiplyAdd(deviation, deviation, squares);
      }
      AddTo(sums + column, sum, lanes);
      AddTo(sums + width + column, squares, lanes);
    });
  });
  const float* sums = space.sums;
  for (int first = 0, size = GroupRows(rows); first < rows.count; first += size, sums += ptrdiff_t{2} * width) {
    const double count = std::min(size, rows.count - first);
    for (int column = 0; column < width; ++column) {
      const double distance = static_cast<double>(x[(ptrdiff_t{first} * width) + column]) - x[column];
      const double sum = sums[column] + (count * distance);
      space.first_total[column] += sum;
      space.second_total[column] += sums[width + column] + (distance * (sum + sums[column]));
    }
  }
}

// Totals each column's gradients, and their products with the deviations from the mean.
void TotalGradients(Rows rows, const float* dy, const float* x, Transform transform, const Workspace& space) {
  const int width = rows.width;
  ForEachGroup(rows, space.sums, [=](int first, int last, float* sums) {
    ForEachBand(first, last, width, {x, dy}, [=](ptrdiff_t offset, ptrdiff_t end, int column, int lanes) {
      const Transform::Vector vector = transform.At(column, lanes);
      Float4 sum = {};
      Float4 products = {};
      for (; offset < end; offset += width) {
        const Float4 deviation = LoadPartial(x + offset, lanes) - vector.mean;
        const Float4 gradient = vector.Passed(LoadPartial(dy + offset, lanes), deviation);
        sum += gradient;
        products = MultiplyAdd(gradient, deviation, products);
      }
      AddTo(sums + column, sum, lanes);
      AddTo(sums + width + column, products, lanes);
    });
  });
  // Both the totals and each group's sums are two arrays in a row.
  for (ptrdiff_t group = 0, groups = GroupCount(rows); group < groups; ++group) {
    for (int i = 0; i < 2 * width; ++i) space.first_total[i] += space.sums[(2 * group * width) + i];
  }
}

void ForEachRange(Rows rows, FunctionRef<void(int, int)> visit) {
  ParallelItems(DivideRoundingUp(rows.count, kBandRows), int64_t{kBandRows} * rows.width,
                [&](int begin, int end) { visit(begin * kBandRows, std::min(rows.count, end * kBandRows)); });
}

}  // namespace

int64_t BatchNorm::WorkspaceBytes() const {
  const int64_t floats = Workspace::kFloatArrays + (int64_t{2} * GroupCount(rows));
  return rows.width * ((2 * int64_t{sizeof(double)}) + (floats * int64_t{sizeof(float)}));
}

void BatchNorm::Forward(const float* x, const float* scale, const float* bias, float* y, float* mean, float* variance,
                        std::byte* workspace) const {
  const int width = rows.width;
  const Workspace space(rows, workspace);
  TotalDeviations(rows, x, space);
  const double share = 1.0 / std::max(rows.count, 1);
  for (int column = 0; column < width; ++column) {
    const double distance = space.first_total[column] * share;
    const auto spread = static_cast<float>(std::max((space.second_total[column] * share) - (distance * distance), 0.0));
    space.mean[column] = rows.count == 0 ? 0 : static_cast<float>(x[column] + distance);
    space.gain[column] = scale[column] * InverseDeviation(spread, epsilon);
    if (mean != nullptr) mean[column] = space.mean[column];
    if (variance != nullptr) variance[column] = spread;
  }
  const Transform transform = {space.mean, space.gain, bias, bounds};
  ForEachRange(rows, [=](int first, int last) {
    ForEachBand(first, last, width, {x, y}, [=](ptrdiff_t offset, ptrdiff_t end, int column, int lanes) {
      const Transform::Vector vector = transform.At(column, lanes);
      for (; offset < end; offset += width) {
        const Float4 value = vector.Unclamped(LoadPartial(x + offset, lanes) - vector.mean);
        StorePartial(y + offset, Clamp(value, vector.low, vector.high), lanes);
      }
    });
  });
}

void BatchNorm::Backward(const float* dy, const float* x, const float* scale, const float* bias, const float* mean,
                         const float* variance, float* dx, float* dscale, float* dbias, std::byte* workspace) const {
  const int width = rows.width;
  const Workspace space(rows, workspace);
  for (int column = 0; column < width; ++column) {
    space.gain[column] = scale[column] * InverseDeviation(variance[column], epsilon);
  }
  const Transform transform = {mean, space.gain, bias, bounds};
  TotalGradients(rows, dy, x, transform, space);
  const double share = 1.0 / std::max(rows.count, 1);
  for (int column = 0; column < width; ++column) {
    const double inverse = InverseDeviation(variance[column], epsilon);
    const double scale_gradient = space.second_total[column] * inverse;
    space.shift[column] = static_cast<float>(space.first_total[column] * share);
    space.slope[column] = static_cast<float>(scale_gradient * inverse * share);
    if (dscale != nullptr) dscale[column] = static_cast<float>(scale_gradient);
    if (dbias != nullptr) dbias[column] = static_cast<float>(space.first_total[column]);
  }
  ForEachRange(rows, [=](int first, int last) {
    ForEachBand(first, last, width, {x, dy, dx}, [=](ptrdiff_t offset, ptrdiff_t end, int column, int lanes) {
      const Transform::Vector vector = transform.At(column, lanes);
      const Float4 shift = LoadPartial(space.shift + column, lanes);
      const Float4 slope = LoadPartial(space.slope + column, lanes);
      for (; offset < end; offset += width) {
        const Float4 deviation = LoadPartial(x + offset, lanes) - vector.mean;
        const Float4 gradient = vector.Passed(LoadPartial(dy + offset, lanes), deviation);
        StorePartial(dx + offset, NegatedMultiplyAdd(deviation, slope, gradient - shift) * vector.gain, lanes);
      }
    });
  });
}

}  // namespace ontrain::kernels
