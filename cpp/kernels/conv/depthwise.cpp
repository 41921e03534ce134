#include <algorithm>
#include <array>
#include <cstddef>

#include "base/parallel.h"
#include "base/shape.h"
#include "kernels/conv/methods.h"
#include "kernels/gemm/driver.h"
#include "kernels/simd.h"
#include "kernels/xnnpack_kernels.h"

namespace ontrain::kernels::conv {
namespace {

using gemm::Range;
using simd::Float4;
using simd::kLanes;
using xnnpack::kDepthwiseChannels;

// XNNPACK's microkernels sum a bias and a fixed number of inputs, reached through pointers. A larger filter takes
// several rounds: each after the first reads the result so far, with weight 1, as its first input.
constexpr int kMostInputs = 9;
constexpr int64_t kPixelsAtOnce = 64;

// The commonest filter, 3 by 3 without stride, has a faster kernel of its own. It loads each input once for all three
// outputs that need it, and keeps the weights in registers.
bool Slides(const ConvShape& shape) {
  const ConvAxis& row = shape.axes[2];
  return shape.taps() == kMostInputs && row.kernel == 3 && row.stride == 1 && row.dilation == 1 &&
         shape.groups % kLanes == 0;
}

struct Rounds {
  explicit Rounds(const ConvShape& shape)
      : taps(shape.taps()),
        tile(Slides(shape) ? kLanes : kDepthwiseChannels),
        inputs(taps <= 4 ? 4 : kMostInputs),
        count(std::max<int64_t>(1, DivideRoundingUp(taps - 1, inputs - 1))),
        channels(RoundUp(shape.groups, tile)),
        floats(channels * (inputs + 1)) {}

  // The tap behind an input, or else the number of taps or more. Not for the input that holds the result so far.
  [[nodiscard]] int64_t Tap(int64_t round, int input) const { return (round * (inputs - 1)) + input; }

  int64_t taps;
  // The channels whose weights are packed together.
  int tile;
  int inputs;
  int64_t count;
  int64_t channels;
  // Of one round's packed weights.
  int64_t floats;
};

// For each round and each tile of channels: the bias, then the weights of each input.
void PackWeights(const Pass& pass, const Rounds& rounds, const PassOperands& operands, float* packed) {
  const auto channels = static_cast<ptrdiff_t>(pass.shape.groups);
  const auto filter_stride = static_cast<ptrdiff_t>(pass.taps.grid_size());
  const auto pack = [&](const float* source, ptrdiff_t stride, float* target) {
    for (ptrdiff_t first = 0; first < channels; first += rounds.tile) {
      const ptrdiff_t end = std::min(channels, first + rounds.tile);
      for (ptrdiff_t i = first; i < end; ++i) target[(first * rounds.inputs) + i] = source[i * stride];
    }
  };
  if (operands.bias != nullptr) pack(operands.bias, 1, packed);
  for (int64_t round = 0; round < rounds.count; ++round) {
    for (int input = 0; input < rounds.inputs; ++input) {
      static constexpr float kOne = 1;
      float* target = packed + ((round * rounds.floats) + (int64_t{input + 1} * rounds.tile));
      const int64_t tap = rounds.Tap(round, input);
      if (round > 0 && input == 0) {
        pack(&kOne, 0, target);
      } else if (tap < rounds.taps) {
        pack(operands.filter + pass.taps.Index(TapAt(pass.shape, tap)), filter_stride, target);
      }
    }
  }
}

// Some pixels of one row.
struct Stretch {
  const PixelCursor& cursor;
  int64_t count;
  float* result;
  int64_t result_step;
  // A pixel of them, for the padding.
  const float* zeros;
};

void SumByRounds(const ConvShape& shape, const Rounds& rounds, const PassOperands& operands, const Stretch& stretch) {
  const auto& [cursor, count, result, result_step, zeros] = stretch;
  const int64_t channels = shape.groups;
  const int64_t source_step = shape.axes[2].stride * channels;
  std::array<const float*, kPixelsAtOnce * kMostInputs> pointers;
  for (int64_t round = 0; round < rounds.count; ++round) {
    std::fill_n(pointers.begin(), count * rounds.inputs, zeros);
    for (int input = 0; input < rounds.inputs; ++input) {
      const int64_t tap = rounds.Tap(round, input);
      if (round > 0 && input == 0) {
        for (int64_t i = 0; i < count; ++i) pointers[i * rounds.inputs] = result + (i * result_step);
      } else if (tap < rounds.taps) {
        const Reach reach = ReachOf(shape, tap);
        const Range inside = InsideImage(shape, cursor, reach, count);
        const int64_t first = (cursor.OriginPixel() + reach.pixels) * channels;
        for (int64_t i = inside.begin; i < inside.end(); ++i) {
          pointers[(i * rounds.inputs) + input] = operands.source + (first + (i * source_step));
        }
      }
    }
    const xnn_f32_default_params parameters = {};
    (rounds.inputs == 4 ? xnnpack::kDepthwise4 : xnnpack::kDepthwise9)(
        static_cast<size_t>(channels), static_cast<size_t>(count), pointers.data(),
        operands.workspace + (round * rounds.floats), result, static_cast<intptr_t>(rounds.inputs * sizeof(float*)),
        static_cast<size_t>(result_step - channels) * sizeof(float), 0, zeros, &parameters);
  }
}

// Three rows of inputs for some outputs: of the `count + 2` columns, only `inside` exist, and the rows start there.
struct Window {
  std::array<const float*, 3> rows;
  std::array<ptrdiff_t, 3> steps;
  int count;
  int inside_begin;
  int inside_end;
};

// A row of padding reads `zeros`, one pixel of them.
Window WindowAt(const ConvShape& shape, const PixelCursor& cursor, int64_t count, const float* source,
                const float* zeros) {
  const auto channels = static_cast<ptrdiff_t>(shape.groups);
  Window window = {.rows = {zeros, zeros, zeros}, .count = static_cast<int>(count)};
  for (int row = 0; row < 3; ++row) {
    const Reach reach = ReachOf(shape, int64_t{3} * row);
    const Range inside = InsideImage(shape, cursor, reach, count + 2);
    if (inside.size == 0) continue;
    window.rows[row] = source + ((cursor.OriginPixel() + reach.pixels + inside.begin) * channels);
    window.steps[row] = channels;
    window.inside_begin = static_cast<int>(inside.begin);
    window.inside_end = static_cast<int>(inside.end());
  }
  return window;
}

// For one vector of channels. Each column of inputs finishes one output, continues a second and starts a third.
void Slide(const Window& window, ptrdiff_t channel, const float* packed, float* result, ptrdiff_t result_step) {
  Float4 weights[kMostInputs];
  for (int i = 0; i < kMostInputs; ++i) weights[i] = simd::Load(packed + ((i + 1) * kLanes));
  const Window local = window;
  const float* rows[] = {local.rows[0] + channel, local.rows[1] + channel, local.rows[2] + channel};
  Float4 sums[3] = {};
#pragma clang loop unroll(disable)
  for (int column = 0; column < local.count + 2; ++column) {
    sums[2] = sums[1];
    sums[1] = sums[0];
    sums[0] = simd::Load(packed);
    if (column >= local.inside_begin && column < local.inside_end) {
      for (int row = 0; row < 3; ++row) {
        const Float4 input = simd::Load(rows[row]);
        rows[row] += local.steps[row];
        for (int i = 0; i < 3; ++i) sums[i] = simd::MultiplyAdd(input, weights[(3 * row) + i], sums[i]);
      }
    }
    if (column >= 2) simd::Store(result + ((column - 2) * result_step), sums[2]);
  }
}

void SumBySliding(const ConvShape& shape, const PassOperands& operands, const Stretch& stretch) {
  const Window window = WindowAt(shape, stretch.cursor, stretch.count, operands.source, stretch.zeros);
  for (ptrdiff_t channel = 0; channel < shape.groups; channel += kLanes) {
    Slide(window, channel, operands.workspace + (channel * (kMostInputs + 1)), stretch.result + channel,
          static_cast<ptrdiff_t>(stretch.result_step));
  }
}

// Computes `count` pixels of a row, from the cursor on.
void RunPixels(const Pass& pass, const Rounds& rounds, const PassOperands& operands, const PixelCursor& cursor,
               int64_t count) {
  const int64_t channels = pass.shape.groups;
  const int64_t pixel = (cursor.image() * pass.pixels.grid_size()) + pass.pixels.Index(cursor.point());
  const Stretch stretch = {cursor, count, operands.result + (pixel * channels), pass.pixels.step[2] * channels,
                           operands.workspace + (rounds.count * rounds.floats)};
  if (Slides(pass.shape)) {
    SumBySliding(pass.shape, operands, stretch);
  } else {
    SumByRounds(pass.shape, rounds, operands, stretch);
  }
  if (!operands.clamp.active()) return;
  const gemm::Target target = {stretch.result, stretch.result_step, stretch.result, stretch.result_step,
                               operands.clamp};
  gemm::FinishBlock({}, 0, 0, target, count, static_cast<int>(channels));
}

// The packed weights, then a pixel of zeros for the padding.
int64_t PassWorkspace(const Pass& pass) {
  const Rounds rounds(pass.shape);
  return (rounds.count * rounds.floats) + rounds.channels;
}

void RunPass(const Pass& pass, const PassOperands& operands) {
  const Rounds rounds(pass.shape);
  std::fill_n(operands.workspace, PassWorkspace(pass), 0.0F);
  PackWeights(pass, rounds, operands, operands.workspace);
  const double cycles = static_cast<double>(rounds.count * rounds.floats) / 3;
  gemm::ForEachRange(pass.shape.output_pixels(), cycles, [&](Range pixels) {
    PixelCursor cursor(pass.shape, pixels.begin);
    for (int64_t left = pixels.size; left > 0;) {
      const int64_t count = std::min({left, cursor.RestOfRow(), kPixelsAtOnce});
      RunPixels(pass, rounds, operands, cursor, count);
      cursor.Advance(count);
      left -= count;
    }
  });
}

// The filter's gradient is summed apart for each part of the pixels, as [taps, channels].
int64_t PixelParts(const ConvShape& shape) {
  constexpr int64_t kLeastPixels = 16;
  const double cycles =
      static_cast<double>(shape.output_pixels()) * static_cast<double>(shape.groups * shape.taps()) / 3;
  const auto worthwhile = static_cast<int64_t>(std::min(cycles / gemm::kTaskCycles, 32.0));
  return std::max<int64_t>(1, std::min(worthwhile, shape.output_pixels() / kLeastPixels));
}

// Those sums, then a pixel of zeros for the padding.
int64_t FilterGradientWorkspace(const ConvShape& shape) {
  return ((PixelParts(shape) * shape.taps()) + 1) * RoundUp(shape.groups, kLanes);
}

// sums += dy * x over `count` pixels, for kVectors vectors of channels.
template <int kVectors>
void AddProducts(const float* dy, ptrdiff_t dy_step, const float* x, ptrdiff_t x_step, int count, float* sums) {
  Float4 totals[kVectors] = {};
#pragma clang loop unroll(disable)
  for (int pixel = 0; pixel < count; ++pixel) {
    for (int i = 0; i < kVectors; ++i) {
      totals[i] = simd::MultiplyAdd(simd::Load(dy + (pixel * dy_step) + (i * kLanes)),
                                    simd::Load(x + (pixel * x_step) + (i * kLanes)), totals[i]);
    }
  }
  for (int i = 0; i < kVectors; ++i) simd::Store(sums + (i * kLanes), simd::Load(sums + (i * kLanes)) + totals[i]);
}

// Slide's filter gradient: each column of inputs meets the gradients of the three outputs that read it.
void SlideProducts(const Window& window, ptrdiff_t channel, const float* dy, ptrdiff_t channels, float* sums) {
  const Window local = window;
  const float* rows[] = {local.rows[0] + channel, local.rows[1] + channel, local.rows[2] + channel};
  Float4 totals[kMostInputs] = {};
  Float4 gradients[3] = {};
#pragma clang loop unroll(disable)
  for (int column = 0; column < local.inside_end; ++column) {
    gradients[2] = gradients[1];
    gradients[1] = gradients[0];
    gradients[0] = column < local.count ? simd::Load(dy + (column * channels)) : Float4{};
    if (column < local.inside_begin) continue;
    for (int row = 0; row < 3; ++row) {
      const Float4 input = simd::Load(rows[row]);
      rows[row] += local.steps[row];
      for (int i = 0; i < 3; ++i) totals[(3 * row) + i] = simd::MultiplyAdd(input, gradients[i], totals[(3 * row) + i]);
    }
  }
  for (const Float4 total : totals) {
    simd::Store(sums, simd::Load(sums) + total);
    sums += channels;
  }
}

// sums += the products of `count` pixels of a row, whose gradients begin at `dy`.
void AddByTaps(const ConvShape& shape, const PixelCursor& cursor, int64_t count, const float* dy, const float* x,
               float* sums) {
  constexpr int kWide = 4;
  const auto channels = static_cast<ptrdiff_t>(shape.groups);
  const auto x_step = static_cast<ptrdiff_t>(shape.axes[2].stride * channels);
  for (int64_t tap = 0; tap < shape.taps(); ++tap, sums += RoundUp(channels, kLanes)) {
    const Reach reach = ReachOf(shape, tap);
    const Range inside = InsideImage(shape, cursor, reach, count);
    if (inside.size == 0) continue;
    const float* gradients = dy + (inside.begin * channels);
    const float* inputs =
        x + ((cursor.OriginPixel() + reach.pixels + (inside.begin * shape.axes[2].stride)) * channels);
    const auto size = static_cast<int>(inside.size);
    ptrdiff_t i = 0;
    for (; i + ptrdiff_t{kWide} * kLanes <= channels; i += ptrdiff_t{kWide} * kLanes) {
      AddProducts<kWide>(gradients + i, channels, inputs + i, x_step, size, sums + i);
    }
    for (; i < channels; i += kLanes) AddProducts<1>(gradients + i, channels, inputs + i, x_step, size, sums + i);
  }
}

void SumPixels(const ConvShape& shape, const FilterGradientOperands& operands, Range pixels, const float* zeros,
               float* sums) {
  const auto channels = static_cast<ptrdiff_t>(shape.groups);
  PixelCursor cursor(shape, pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end();) {
    const int64_t count = std::min({pixels.end() - pixel, cursor.RestOfRow(), kPixelsAtOnce});
    const float* dy = operands.dy + (pixel * channels);
    if (Slides(shape)) {
      const Window window = WindowAt(shape, cursor, count, operands.x, zeros);
      for (ptrdiff_t i = 0; i < channels; i += kLanes) SlideProducts(window, i, dy + i, channels, sums + i);
    } else {
      AddByTaps(shape, cursor, count, dy, operands.x, sums);
    }
    cursor.Advance(count);
    pixel += count;
  }
}

void FilterGradient(const ConvShape& shape, const FilterGradientOperands& operands) {
  const int64_t parts = PixelParts(shape);
  const int64_t stride = RoundUp(shape.groups, kLanes);
  const int64_t taps = shape.taps();
  float* zeros = operands.workspace + (parts * taps * stride);
  std::fill_n(zeros, stride, 0.0F);
  ParallelFor(parts, [&](int64_t part) {
    float* sums = operands.workspace + (part * taps * stride);
    std::fill_n(sums, taps * stride, 0.0F);
    if (shape.output_pixels() > 0)
      SumPixels(shape, operands, gemm::EvenPart(shape.output_pixels(), 1, parts, part), zeros, sums);
  });
  gemm::ForEachRange(stride / kLanes, static_cast<double>(taps * (parts + kLanes) * 2), [&](Range vectors) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = vectors.begin * kLanes; channel < vectors.end() * kLanes; channel += kLanes) {
        Float4 sum = {};
        for (int64_t part = 0; part < parts; ++part) {
          sum += simd::Load(operands.workspace + ((((part * taps) + tap) * stride) + channel));
        }
        for (int lane = 0; lane < kLanes && channel + lane < shape.groups; ++lane) {
          float& weight = operands.gradient[((channel + lane) * taps) + tap];
          weight = operands.adds ? weight + sum[lane] : sum[lane];
        }
      }
    }
  });
}

}  // namespace

const Method kDepthwise = {PassWorkspace, RunPass, FilterGradientWorkspace, FilterGradient};

}  // namespace ontrain::kernels::conv
