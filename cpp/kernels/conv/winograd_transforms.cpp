#include "kernels/conv/winograd_transforms.h"

#include <algorithm>
#include <array>

#include "base/shape.h"
#include "kernels/simd.h"

namespace ontrain::kernels::conv::winograd {
namespace {

using gemm::Range;
using simd::Float4;
using simd::kLanes;

constexpr int kTaps = 9;

template <size_t kSize>
using Line = std::array<Float4, kSize>;

// The transforms along one axis. Those of gradients are the transposes of the others.
inline Line<4> InputLine(const Line<4>& x) { return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]}; }
inline Line<4> FilterLine(const Line<3>& w) {
  const Float4 ends = w[0] + w[2];
  return {w[0], (ends + w[1]) * 0.5F, (ends - w[1]) * 0.5F, w[2]};
}
inline Line<2> OutputLine(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
inline Line<4> OutputGradientLine(const Line<2>& dy) { return {dy[0], dy[0] + dy[1], dy[0] - dy[1], -dy[1]}; }
inline Line<3> FilterGradientLine(const Line<4>& m) {
  const Float4 middle = (m[1] + m[2]) * 0.5F;
  return {m[0] + middle, (m[1] - m[2]) * 0.5F, middle + m[3]};
}

// Applies a transform along both axes of the square read(0), read(1), ..., and calls write(index, value).
template <size_t kIn, size_t kOut, typename Read, typename Write>
[[gnu::always_inline]] inline void TransformSquare(Line<kOut> (*transform)(const Line<kIn>&), const Read& read,
                                                   const Write& write) {
  std::array<Line<kIn>, kOut> columns;
#pragma clang loop unroll(full)
  for (size_t row = 0; row < kIn; ++row) {
    Line<kIn> line;
    for (size_t i = 0; i < kIn; ++i) line[i] = read(static_cast<int>((row * kIn) + i));
    const Line<kOut> result = transform(line);
    for (size_t i = 0; i < kOut; ++i) columns[i][row] = result[i];
  }
#pragma clang loop unroll(full)
  for (size_t column = 0; column < kOut; ++column) {
    const Line<kOut> result = transform(columns[column]);
    for (size_t i = 0; i < kOut; ++i) write(static_cast<int>((i * kOut) + column), result[i]);
  }
}

auto Reader(const Planes& planes, int row, int column) {
  return [first = planes.At(row, column), stride = planes.plane_stride](int plane) {
    return simd::Load(first + (plane * stride));
  };
}

auto Writer(const Planes& planes, int row, int column) {
  return [first = planes.At(row, column), stride = planes.plane_stride](int plane, Float4 value) {
    simd::Store(first + (plane * stride), value);
  };
}

// The offsets of a tile's kSide by kSide pixels, or -1 outside the image: its inputs if 4, its outputs if 2.
template <int kSide>
std::array<ptrdiff_t, size_t{kSide} * kSide> PixelsOf(const ConvShape& shape, int64_t tile) {
  constexpr bool kInput = kSide == 4;
  const ConvAxis& down = shape.axes[1];
  const ConvAxis& along = shape.axes[2];
  const int64_t tile_row = tile / DivideRoundingUp(along.output, 2);
  const int64_t image = tile_row / DivideRoundingUp(down.output, 2);
  const int64_t top = (2 * (tile_row % DivideRoundingUp(down.output, 2))) - (kInput ? down.padding : 0);
  const int64_t left = (2 * (tile % DivideRoundingUp(along.output, 2))) - (kInput ? along.padding : 0);
  const int64_t height = kInput ? down.input : down.output;
  const int64_t width = kInput ? along.input : along.output;
  const int64_t channels = kInput ? shape.in_channels : shape.out_channels;
  std::array<ptrdiff_t, size_t{kSide} * kSide> offsets;
  for (int i = 0; i < kSide * kSide; ++i) {
    const int64_t y = top + (i / kSide);
    const int64_t x = left + (i % kSide);
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    offsets[i] = inside ? static_cast<ptrdiff_t>(((((image * height) + y) * width) + x) * channels) : -1;
  }
  return offsets;
}

template <size_t kSide, Line<4> (*kTransform)(const Line<kSide>&)>
void TransformTiles(const ConvShape& shape, const float* image, Range tiles, Range channels, Planes to) {
  static constexpr std::array<float, kMostChannels> kZeros = {};
  for (int tile = 0; tile < tiles.size; ++tile) {
    const auto offsets = PixelsOf<kSide>(shape, tiles.begin + tile);
    std::array<const float*, kSide * kSide> pixels;
    for (size_t i = 0; i < pixels.size(); ++i) {
      pixels[i] = offsets[i] < 0 ? kZeros.data() : image + offsets[i] + channels.begin;
    }
    for (int channel = 0; channel < channels.size; channel += kLanes) {
      TransformSquare(kTransform, [&](int i) { return simd::Load(pixels[i] + channel); }, Writer(to, tile, channel));
    }
  }
}

// Turns the taps of four filters, which lie `stride` apart, into a vector for each tap.
[[gnu::always_inline]] inline Line<kTaps> LoadTaps(const float* filter, ptrdiff_t stride, int lanes) {
  const float* filters[kLanes];
  Line<kTaps> taps;
  for (int i = 0; i < kLanes; ++i) {
    filters[i] = filter + (std::min(i, lanes - 1) * stride);
    taps[i] = simd::Load(filters[i]);
    taps[i + kLanes] = simd::Load(filters[i] + kLanes);
  }
  simd::Transpose(taps[0], taps[1], taps[2], taps[3]);
  simd::Transpose(taps[4], taps[5], taps[6], taps[7]);
  taps[8] = Float4{filters[0][8], filters[1][8], filters[2][8], filters[3][8]};
  return taps;
}

}  // namespace

int64_t TileCount(const ConvShape& shape) {
  return shape.batch * DivideRoundingUp(shape.axes[1].output, 2) * DivideRoundingUp(shape.axes[2].output, 2);
}

void TransformInputs(const ConvShape& shape, const float* x, Range tiles, Range channels, const Planes& to) {
  TransformTiles<4, InputLine>(shape, x, tiles, channels, to);
}

void TransformOutputGradients(const ConvShape& shape, const float* dy, Range tiles, Range channels, const Planes& to) {
  TransformTiles<2, OutputGradientLine>(shape, dy, tiles, channels, to);
}

void TransformFilter(const Pass& pass, const float* filter, Range in, Range out, const Planes& to) {
  const Planes planes = to;
  const auto in_stride = static_cast<ptrdiff_t>(pass.in_stride);
  const auto out_stride = static_cast<ptrdiff_t>(pass.out_stride);
  const auto rows = static_cast<int>(in.size);
  const auto columns = static_cast<int>(out.size);
  const float* first = filter + ((in.begin * in_stride) + (out.begin * out_stride));
  const auto taps_at = [&](int row, int column) {
    return LoadTaps(first + (row * in_stride) + (column * out_stride), out_stride, columns - column);
  };
  // The forward pass and the gradient's read the filter along different axes. The latter takes the taps backwards.
  if (pass.taps.step[2] > 0) {
    for (int column = 0; column < columns; column += kLanes) {
      for (int row = 0; row < rows; ++row) {
        const Line<kTaps> taps = taps_at(row, column);
        TransformSquare(FilterLine, [&](int i) { return taps[i]; }, Writer(planes, row, column));
      }
    }
    return;
  }
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; column += kLanes) {
      const Line<kTaps> taps = taps_at(row, column);
      TransformSquare(FilterLine, [&](int i) { return taps[kTaps - 1 - i]; }, Writer(planes, row, column));
    }
  }
}

void RestoreOutputs(const ConvShape& shape, const Planes& from, Range tiles, Range channels,
                    const PassOperands& operands) {
  const Planes planes = from;
  const Float4 low = simd::Splat(operands.clamp.low);
  const Float4 high = simd::Splat(operands.clamp.high);
  float* result = operands.result + channels.begin;
  const float* biases = operands.bias == nullptr ? nullptr : operands.bias + channels.begin;
  const auto count = static_cast<int>(channels.size);
  for (int tile = 0; tile < tiles.size; ++tile) {
    const auto offsets = PixelsOf<2>(shape, tiles.begin + tile);
    for (int channel = 0; channel < count; channel += kLanes) {
      const Float4 bias = biases == nullptr ? Float4{} : simd::Load(biases + channel);
      TransformSquare(OutputLine, Reader(planes, tile, channel), [&](int i, Float4 value) {
        if (offsets[i] < 0) return;
        simd::StorePartial(result + offsets[i] + channel, simd::Clamp(value + bias, low, high), count - channel);
      });
    }
  }
}

void RestoreFilterGradient(const ConvShape& shape, const Planes& from, Range out, Range in, bool adds,
                           float* gradient) {
  const Planes planes = from;
  const auto columns = static_cast<int>(in.size);
  for (int row = 0; row < out.size; ++row) {
    float* filters = gradient + ((((out.begin + row) * shape.in_channels) + in.begin) * kTaps);
    for (int column = 0; column < columns; column += kLanes) {
      Line<kTaps> taps;
      TransformSquare(FilterGradientLine, Reader(planes, row, column), [&](int i, Float4 value) { taps[i] = value; });
      simd::Transpose(taps[0], taps[1], taps[2], taps[3]);
      simd::Transpose(taps[4], taps[5], taps[6], taps[7]);
#pragma clang loop unroll(full)
      for (int i = 0; i < kLanes; ++i) {
        if (column + i == columns) break;
        float* filter = filters + ((column + i) * kTaps);
        simd::Store(filter, adds ? simd::Load(filter) + taps[i] : taps[i]);
        simd::Store(filter + kLanes, adds ? simd::Load(filter + kLanes) + taps[i + kLanes] : taps[i + kLanes]);
        filter[8] = adds ? filter[8] + taps[8][i] : taps[8][i];
      }
    }
  }
}

}  // namespace ontrain::kernels::conv::winograd
