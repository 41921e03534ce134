#include "kernels/pooling.h"

#include "checks.h"

namespace ontrain::kernels {
namespace {

struct Case {
  Window window;
  Shape input, output;
};

// The position in its image that a tap of an output pixel reads, or -1.
int64_t TapPosition(const Case& test, int64_t pixel, int64_t tap) {
  int64_t position = 0;
  int64_t pitch = 1;
  for (size_t axis = test.window.kernel.size(); axis-- > 0;) {
    const int64_t coordinate = (pixel % test.output[axis + 1] * test.window.strides[axis]) - test.window.padding[axis] +
                               (tap % test.window.kernel[axis] * test.window.dilations[axis]);
    if (coordinate < 0 || coordinate >= test.input[axis + 1]) return -1;
    position += coordinate * pitch;
    pitch *= test.input[axis + 1];
    pixel /= test.output[axis + 1];
    tap /= test.window.kernel[axis];
  }
  return position;
}

// Maxima, their positions, their gradient, sums, and their gradient.
std::vector<Doubles> Expected(const Case& test, const Floats& x, const Floats& dy) {
  const int64_t channels = test.input.back();
  const int64_t taps = ElementCount(test.window.kernel);
  const int64_t outputs = ElementCount(test.output) / test.output[0];
  Doubles maxima(dy.size(), -kInf), positions(dy.size(), -1), max_dx(x.size()), sums(dy.size()), sum_dx(x.size());
  for (size_t i = 0; i < dy.size(); ++i) {
    const int64_t origin = (i / outputs * (x.size() / test.input[0])) + (i % channels);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t position = TapPosition(test, i % outputs / channels, tap);
      if (position < 0) continue;
      const float value = x[origin + (position * channels)];
      sums[i] += value;
      sum_dx[origin + (position * channels)] += dy[i];
      if (positions[i] < 0 || value > maxima[i] || (std::isnan(value) && !std::isnan(maxima[i]))) {
        maxima[i] = value;
        positions[i] = static_cast<double>(position);
      }
    }
    if (positions[i] >= 0) max_dx[origin + (static_cast<int64_t>(positions[i]) * channels)] += dy[i];
  }
  return {maxima, positions, max_dx, sums, sum_dx};
}

TEST(Pooling, MatchesPlainLoops) {
  const Case cases[] = {
      {{{2, 2}, {2, 2}, {1, 1}, {0, 0}}, {3, 15, 14, 32}, {3, 7, 7, 32}},
      {{{3, 3}, {2, 2}, {1, 1}, {1, 1}}, {2, 30, 21, 23}, {2, 15, 11, 23}},
      {{{3}, {4}, {6}, {-1}}, {2, 40, 1}, {2, 12, 1}},
      {{{2}, {1}, {1}, {3}}, {1, 4, 2}, {1, 9, 2}},
      {{{2, 3, 2}, {1, 2, 3}, {2, 3, 1}, {1, 2, 0}}, {2, 5, 9, 6, 5}, {2, 4, 4, 2, 5}},
  };
  for (const Case& test : cases) {
    Floats x = Uniform(ElementCount(test.input), 1, -4, 4);
    for (float& value : x) value = std::round(value);  // For ties.
    x[0] = -kInf;
    x[x.size() / 2] = kNan;
    const Floats dy = Uniform(ElementCount(test.output), 2);
    const Pooling forward = Pooling::Forward(test.window, test.input, test.output);
    const Pooling backward = Pooling::Backward(test.window, test.input, test.output);
    const auto results = OnAnyThreads([&] {
      Floats maxima(dy.size(), 9), max_dx(x.size(), 9), sums(dy.size(), 9), sum_dx(x.size(), 9);
      std::vector<int32_t> positions(dy.size());
      forward.Max(x.data(), maxima.data(), positions.data());
      const auto images = static_cast<int>(test.input.front());
      const auto channels = static_cast<int>(test.input.back());
      MaxPoolGradient({images, static_cast<int>(x.size()) / images / channels, channels},
                      static_cast<int>(dy.size()) / images / channels, dy.data(), positions.data(), max_dx.data());
      forward.Sum(x.data(), sums.data());
      backward.Sum(dy.data(), sum_dx.data());
      return std::vector{maxima, Floats(positions.begin(), positions.end()), max_dx, sums, sum_dx};
    });
    const std::vector<Doubles> expected = Expected(test, x, dy);
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(Close(results[i], expected[i], 3e-7))
          << "result " << i << " of " << testing::PrintToString(test.input);
    }
  }
}

}  // namespace
}  // namespace ontrain::kernels
