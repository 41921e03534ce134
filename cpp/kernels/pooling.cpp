#include "kernels/pooling.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <type_traits>

#include "kernels/vector_math.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

// One pixel of the target, and the box of source pixels that it draws on. Positions are flat within an image.
struct Pixel {
  // Of the first channel: in the target, and of the image's first pixel in the source.
  ptrdiff_t target_offset = 0;
  ptrdiff_t image_offset = 0;
  int first_tap = 0;
  std::array<int, 3> counts = {};
  std::array<int, 3> steps = {};

  [[nodiscard]] bool has_taps() const { return counts[0] != 0 && counts[1] != 0 && counts[2] != 0; }

  template <typename Visit>
  [[gnu::always_inline]] void ForEachTap(const Visit& visit) const {
    for (int z = 0; z < counts[0]; ++z) {
      for (int y = 0; y < counts[1]; ++y) {
        const int row = first_tap + (z * steps[0]) + (y * steps[1]);
#pragma clang loop unroll(disable)
        for (int x = 0; x < counts[2]; ++x) visit(row + (x * steps[2]));
      }
    }
  }
};

// Calls visit(vectors, channel, lanes) for runs of channels that fit the registers; `vectors` is a constant.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachRun(int channels, const Visit& visit) {
  constexpr int kVectors = 4;
  int channel = 0;
  for (; channel + (kVectors * kLanes) <= channels; channel += kVectors * kLanes) {
    visit(std::integral_constant<int, kVectors>{}, channel, kLanes);
  }
  for (; channel < channels; channel += kLanes) visit(std::integral_constant<int, 1>{}, channel, channels - channel);
}

void StorePositions(int32_t* target, Int4 positions, int lanes) {
  for (int lane = 0; lane < lanes && lanes < kLanes; ++lane) target[lane] = positions[lane];
  if (lanes >= kLanes) Store(target, positions);
}

Pooling::Dimension ForwardDimension(const Window& window, size_t axis, int64_t input, int64_t output) {
  const int64_t dilation = window.dilations[axis];
  Pooling::Dimension result = {static_cast<int>(input), static_cast<int>(std::min(dilation, input)), {}};
  result.taps.resize(static_cast<size_t>(output));
  for (int64_t i = 0; i < output; ++i) {
    const int64_t origin = (i * window.strides[axis]) - window.padding[axis];
    const int64_t begin = origin < 0 ? DivideRoundingUp(-origin, dilation) : 0;
    const int64_t end = origin < input ? std::min(window.kernel[axis], DivideRoundingUp(input - origin, dilation)) : 0;
    if (begin < end) result.taps[i] = {static_cast<int>(origin + (begin * dilation)), static_cast<int>(end - begin)};
  }
  return result;
}

// The outputs that read one input are evenly spaced too.
Pooling::Dimension Reversed(const Pooling::Dimension& forward, int64_t stride, int64_t dilation) {
  const auto output = static_cast<int>(forward.taps.size());
  const int64_t step = std::min<int64_t>(dilation / std::gcd(stride, dilation), output);
  Pooling::Dimension result = {output, static_cast<int>(step), {}};
  result.taps.resize(forward.source_size);
  for (int i = 0; i < output; ++i) {
    for (int tap = 0; tap < forward.taps[i].count; ++tap) {
      Pooling::Taps& readers = result.taps[forward.taps[i].first + (tap * forward.step)];
      if (readers.count++ == 0) readers.first = i;
    }
  }
  return result;
}

}  // namespace

Pooling Pooling::Forward(const Window& window, const Shape& input, const Shape& output) {
  return {window, input, output, false};
}

Pooling Pooling::Backward(const Window& window, const Shape& input, const Shape& output) {
  return {window, input, output, true};
}

Pooling::Pooling(const Window& window, const Shape& input, const Shape& output, bool backward)
    : batch_(static_cast<int>(input.front())), channels_(static_cast<int>(input.back())) {
  const size_t rank = window.kernel.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    Dimension& dimension = axes_[axes_.size() - rank + axis];
    dimension = ForwardDimension(window, axis, input[axis + 1], output[axis + 1]);
    if (backward) dimension = Reversed(dimension, window.strides[axis], window.dilations[axis]);
  }
}

template <typename Visit>
void Pooling::ForEachPixel(const Visit& visit) const {
  const auto depth = static_cast<int>(axes_[0].taps.size());
  const auto height = static_cast<int>(axes_[1].taps.size());
  const auto width = static_cast<int>(axes_[2].taps.size());
  const int row_pitch = axes_[2].source_size;
  const int plane_pitch = axes_[1].source_size * row_pitch;
  int64_t cost = channels_;
  for (const Dimension& axis : axes_) cost *= std::max(1, axis.taps[axis.taps.size() / 2].count);
  ParallelItems(int64_t{batch_} * depth * height * width, cost, [&](int begin, int end) {
    Pixel pixel = {.steps = {axes_[0].step * plane_pitch, axes_[1].step * row_pitch, axes_[2].step}};
    for (int index = begin; index < end;) {
      const int row = index / width;
      const Taps z = axes_[0].taps[row / height % depth];
      const Taps y = axes_[1].taps[row % height];
      pixel.image_offset = ptrdiff_t{row / height / depth} * axes_[0].source_size * plane_pitch * channels_;
      for (int column = index % width; column < width && index < end; ++column, ++index) {
        const Taps x = axes_[2].taps[column];
        pixel.target_offset = ptrdiff_t{index} * channels_;
        pixel.first_tap = (z.first * plane_pitch) + (y.first * row_pitch) + x.first;
        pixel.counts = {z.count, y.count, x.count};
        visit(pixel);
      }
    }
  });
}

void Pooling::Sum(const float* source, float* target) const {
  ForEachPixel([=, channels = channels_](const Pixel& pixel) {
    ForEachRun(channels, [&](auto vectors, int channel, int lanes) {
      Float4 sums[vectors.value] = {};
      pixel.ForEachTap([&](ptrdiff_t tap) {
        const float* values = source + pixel.image_offset + (tap * channels) + channel;
        for (int i = 0; i < vectors; ++i) sums[i] += LoadPartial(values + (i * kLanes), lanes);
      });
      for (int i = 0; i < vectors; ++i)
        StorePartial(target + pixel.target_offset + channel + (i * kLanes), sums[i], lanes);
    });
  });
}

void Pooling::Max(const float* x, float* y, int32_t* positions) const {
  ForEachPixel([=, channels = channels_](const Pixel& pixel) {
    ForEachRun(channels, [&](auto vectors, int channel, int lanes) {
      Float4 best[vectors.value];
      Int4 where[vectors.value];
      for (int i = 0; i < vectors; ++i) {
        best[i] = Splat(-kInfinity);
        where[i] = SplatInt(pixel.has_taps() ? pixel.first_tap : -1);
      }
      pixel.ForEachTap([&](int tap) {
        const float* values = x + pixel.image_offset + (ptrdiff_t{tap} * channels) + channel;
        for (int i = 0; i < vectors; ++i) {
          const Float4 value = LoadPartial(values + (i * kLanes), lanes);
          const Int4 stays = (value <= best[i]) | IsNan(best[i]);
          best[i] = Select(stays, best[i], value);
          where[i] = Select(stays, where[i], SplatInt(tap));
        }
      });
      for (int i = 0; i < vectors; ++i) {
        const ptrdiff_t offset = pixel.target_offset + channel + (i * kLanes);
        StorePartial(y + offset, best[i], lanes);
        if (positions != nullptr) StorePositions(positions + offset, where[i], lanes);
      }
    });
  });
}

// Windows may overlap, so threads share out images, and channels too if there are few images.
void MaxPoolGradient(AxisSplit input, int output_pixels, const float* dy, const int32_t* positions, float* dx) {
  constexpr int kLeastPieces = 8;
  constexpr int kLineChannels = 16;
  const ptrdiff_t channels = input.inner;
  const auto tile =
      static_cast<int>(RoundUp(DivideRoundingUp(channels, DivideRoundingUp(kLeastPieces, input.outer)), kLineChannels));
  const auto tiles = static_cast<int>(DivideRoundingUp(channels, tile));
  ParallelItems(int64_t{input.outer} * tiles, int64_t{input.length} * tile, [=](int begin, int end) {
    while (begin < end) {
      const ptrdiff_t image = begin / tiles;
      const int taken = std::min(end - begin, tiles - (begin % tiles));
      const int first = begin % tiles * tile;
      const int width = std::min<int>(taken * tile, channels - first);
      float* target = dx + (image * input.length * channels) + first;
      if (width == channels) std::fill_n(target, input.length * channels, 0.0F);
      for (ptrdiff_t pixel = 0; pixel < input.length && width != channels; ++pixel) {
        ForEachVector(width,
                      [=](int i, int lanes) { StorePartial(target + (pixel * channels) + i, Constant(0), lanes); });
      }
      for (ptrdiff_t pixel = image * output_pixels; pixel < (image + 1) * output_pixels; ++pixel) {
        const int32_t* winners = positions + (pixel * channels) + first;
        const float* gradients = dy + (pixel * channels) + first;
        // A window that is empty is so for every channel.
        if (winners[0] < 0) continue;
        for (int i = 0; i < width; ++i) target[(winners[i] * channels) + i] += gradients[i];
      }
      begin += taken;
    }
  });
}

}  // namespace ontrain::kernels
