#include "training/description/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <ranges>
#include <vector>

namespace ontrain::training {
namespace {

// Elements that are evenly spaced in memory.
struct Line {
  [[nodiscard]] float operator[](int64_t index) const { return tensor->FloatAt(start + (index * stride)); }

  const Tensor* tensor;
  int64_t start;
  int64_t stride;
  int64_t size;
};

// A tensor as a matrix whose rows are its first long axis, or as the transpose of that.
struct Matrix {
  [[nodiscard]] Line Column(int64_t index) const { return {tensor, index * column_stride, row_stride, rows}; }

  const Tensor* tensor = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

auto FloatsOf(const Tensor& tensor) {
  return std::views::iota(size_t{0}, tensor.has_data() ? static_cast<size_t>(tensor.size()) : 0) |
         std::views::transform([&tensor](size_t index) { return tensor.FloatAt(static_cast<int64_t>(index)); });
}

template <typename Test>
bool HoldsEitherWay(const Tensor& tensor, const Test& test) {
  const auto rows = std::find_if(tensor.shape().begin(), tensor.shape().end(), [](int64_t size) { return size > 1; });
  if (!tensor.has_data() || tensor.size() == 0 || rows == tensor.shape().end()) return false;
  const int64_t columns = tensor.size() / *rows;
  return test(Matrix{&tensor, *rows, columns, columns, 1}) || test(Matrix{&tensor, columns, *rows, 1, columns});
}

// A sinusoid of angle t obeys x[k - 1] + x[k + 1] = 2 cos(t) x[k], whatever its amplitude and phase. Every column must,
// at the four rows from `first` on, and their angles must differ.
bool HasSinusoidColumns(const Matrix& matrix, int64_t first, int64_t step) {
  // Allows for float16.
  constexpr double kTolerance = 4e-3;
  constexpr int kFewestColumns = 4;
  if (first + (3 * step) >= matrix.rows) return false;
  int counted = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  for (int64_t index = 0; index < matrix.columns; ++index) {
    const Line column = matrix.Column(index);
    const double a = column[first];
    const double b = column[first + step];
    const double c = column[first + (2 * step)];
    const double d = column[first + (3 * step)];
    const double inner = (b * b) + (c * c);
    if (inner < 1e-12) continue;
    if (!(std::abs(((a + c) * c) - ((b + d) * b)) <= kTolerance * (inner + (a * a) + (d * d)))) return false;
    // A lone value among zeros fits by chance.
    if (a == 0 && d == 0 && b * c == 0) continue;
    const double twice_cosine = (((a + c) * b) + ((b + d) * c)) / inner;
    least = std::min(least, twice_cosine);
    most = std::max(most, twice_cosine);
    ++counted;
  }
  return counted >= kFewestColumns && most - least > 0.1;
}

// The position of the largest element, if the line rises to it from 0 or more and then falls; else -1.
int64_t PeakOf(const Line& line) {
  int64_t index = 1;
  while (index < line.size && line[index] >= line[index - 1]) ++index;
  const int64_t peak = index - 1;
  while (index < line.size && line[index] <= line[index - 1]) ++index;
  return index == line.size && line[0] >= 0 && line[index - 1] >= 0 ? peak : -1;
}

bool HasFilterColumns(const Matrix& matrix) {
  constexpr int64_t kFewestTaps = 6;
  if (matrix.rows < kFewestTaps || matrix.columns < 2) return false;
  std::vector<int64_t> peaks;
  for (int64_t index = 0; index < matrix.columns; ++index) {
    const Line filter = matrix.Column(index);
    const int64_t peak = PeakOf(filter);
    if (peak < 0) return false;
    // A narrow filter may fall between two bins.
    if (filter[peak] > 0) peaks.push_back(peak);
  }
  return !peaks.empty() && peaks.front() < peaks.back() && std::is_sorted(peaks.begin(), peaks.end());
}

// Whether line[i] is about sign * line[ends - i].
bool Mirrors(const Line& line, int64_t ends, float sign) {
  float energy = 0;
  float error = 0;
  for (int64_t i = ends - line.size + 1; i < line.size; ++i) {
    const float difference = line[i] - (sign * line[ends - i]);
    energy += line[i] * line[i];
    error += difference * difference;
  }
  return error <= 0.02F * energy;
}

// The first few tell.
bool HasOrthonormalColumns(const Matrix& matrix) {
  const int64_t columns = std::min<int64_t>(matrix.columns, 4);
  for (int64_t pair = 0; pair < columns * columns; ++pair) {
    const Line a = matrix.Column(pair / columns);
    const Line b = matrix.Column(pair % columns);
    double product = 0;
    for (int64_t i = 0; i < a.size; ++i) product += a[i] * b[i];
    if (!(std::abs(product - (a.start == b.start ? 1 : 0)) < 1e-4)) return false;
  }
  return columns > 1;
}

bool HasOneElementInEachColumn(const Matrix& matrix) {
  for (int64_t index = 0; index < matrix.columns; ++index) {
    const Line column = matrix.Column(index);
    int64_t count = 0;
    for (int64_t i = 0; i < column.size && count < 2; ++i) count += column[i] != 0 ? 1 : 0;
    if (count != 1) return false;
  }
  return matrix.rows > 1 && matrix.columns > 1;
}

bool IsNearlyWhole(double number, double tolerance) {
  return std::abs(number - std::round(number)) <= tolerance * number;
}

}  // namespace

bool IsUniform(const Tensor& tensor) {
  const auto values = FloatsOf(tensor);
  return !values.empty() && std::ranges::all_of(values, [&](float x) { return x == values[0]; });
}

bool IsMask(const Tensor& tensor) {
  constexpr float kExcluded = -1e4F;
  const auto values = FloatsOf(tensor);
  return !values.empty() && std::ranges::all_of(values, [](float x) { return x == 0 || x == 1 || x <= kExcluded; });
}

bool HasRoundValues(const Tensor& tensor) {
  const auto values = FloatsOf(tensor);
  return !values.empty() && std::ranges::all_of(values, [](float x) { return 2 * x == std::floor(2 * x); });
}

bool IsSeries(const Tensor& tensor) {
  constexpr float kTolerance = 1e-5F;
  const auto x = FloatsOf(tensor);
  if (HasRoundValues(tensor)) return true;
  constexpr size_t kLongRun = 16;
  if (x.size() >= kLongRun && (std::ranges::is_sorted(x) || std::ranges::is_sorted(x, std::greater()))) return true;
  size_t straight = 0;
  size_t geometric = 0;
  for (size_t i = 1; i + 1 < x.size(); ++i) {
    // Relative to the step, so that values which training has barely moved apart make no ramp.
    const float bend = std::abs(x[i - 1] + x[i + 1] - (2 * x[i]));
    straight += bend <= 100 * kTolerance * std::abs(x[i + 1] - x[i]) && x[i] != 0 ? 1 : 0;
    geometric += std::abs((x[i - 1] * x[i + 1]) - (x[i] * x[i])) <= kTolerance * x[i] * x[i] ? 1 : 0;
  }
  return x.size() > 2 && (2 * straight > x.size() - 2 || geometric == x.size() - 2);
}

bool HasRepeats(const Tensor& tensor) {
  constexpr size_t kFewestElements = 64;
  constexpr size_t kLongestPeriod = 24;
  const auto x = FloatsOf(tensor);
  for (size_t period = 1; period <= kLongestPeriod && x.size() >= kFewestElements; ++period) {
    size_t repeats = 0;
    // Pruning leaves zeros among learned values.
    for (size_t i = period; i < x.size(); ++i) repeats += x[i] != 0 && x[i] == x[i - period] ? 1 : 0;
    if (2 * repeats >= x.size()) return true;
  }
  return false;
}

bool IsWindow(const Tensor& tensor) {
  constexpr int64_t kFewestTaps = 8;
  const Line line{&tensor, 0, 1, tensor.size()};
  if (!tensor.has_data() || line.size < kFewestTaps) return false;
  return std::abs((2 * PeakOf(line)) - line.size) <= 2;
}

bool HasSinusoids(const Tensor& tensor) {
  // A cosine transform scales its first row otherwise, and real and imaginary parts may take turns.
  return HoldsEitherWay(tensor, [](const Matrix& matrix) {
    return HasSinusoidColumns(matrix, 0, 1) || HasSinusoidColumns(matrix, 1, 1) || HasSinusoidColumns(matrix, 2, 2);
  });
}

bool IsFilterbank(const Tensor& tensor) { return HoldsEitherWay(tensor, HasFilterColumns); }

bool HasSymmetricFilters(const Tensor& tensor) {
  constexpr int64_t kFewestTaps = 16;
  const int64_t taps =
      tensor.rank() > 2 && tensor.size() > 0 ? tensor.size() / (tensor.shape()[0] * tensor.shape()[1]) : 0;
  if (taps < kFewestTaps || !tensor.has_data() || IsUniform(tensor)) return false;
  for (int64_t start = 0; start < tensor.size(); start += taps) {
    const Line filter{&tensor, start, 1, taps};
    const auto mirrors = [&](int64_t ends) { return Mirrors(filter, ends, 1) || Mirrors(filter, ends, -1); };
    if (!mirrors(taps - 1) && !mirrors(taps)) return false;
  }
  return true;
}

bool IsSelection(const Tensor& tensor) {
  if (tensor.rank() != 2 || (tensor.shape()[0] == tensor.shape()[1] && IsMask(tensor))) return false;
  return HoldsEitherWay(tensor, HasOneElementInEachColumn);
}

bool IsOrthonormal(const Tensor& tensor) { return HoldsEitherWay(tensor, HasOrthonormalColumns); }

bool IsPlainNumber(double number) {
  const double square = number * number;
  return square == 0 || !std::isfinite(square) || IsNearlyWhole(square, 1e-6) || IsNearlyWhole(1 / square, 1e-6);
}

bool IsLiteral(double number) {
  // SELU's two.
  constexpr std::array kKnown = {1.0507009873554805, 1.6732632423543772};
  const auto has_few_digits = [](double x) {
    return IsNearlyWhole(x * std::pow(10, 4 - std::floor(std::log10(x))), 1.2e-7);
  };
  const auto is_small_and_plain = [](double x) { return std::abs(std::log(x)) < 5 && IsPlainNumber(x); };
  const auto is_known = [&](double x) {
    return has_few_digits(x) || is_small_and_plain(x * x) || is_small_and_plain(x / std::numbers::pi) ||
           is_small_and_plain(x * x / std::numbers::pi) || is_small_and_plain(x / std::numbers::ln2) ||
           is_small_and_plain(x / std::numbers::ln10) ||
           std::any_of(kKnown.begin(), kKnown.end(), [&](double known) { return std::abs(x - known) < 1e-6; });
  };
  return IsPlainNumber(number) || is_known(std::abs(number)) || is_known(1 / std::abs(number));
}

}  // namespace ontrain::training
