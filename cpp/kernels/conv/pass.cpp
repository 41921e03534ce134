#include "kernels/conv/pass.h"

#include <algorithm>
#include <numeric>

#include "base/shape.h"

namespace ontrain::kernels::conv {
namespace {

// Narrows one axis of `pass` to the inputs of `forward` at remainder, remainder + stride, ...
void SetGradientAxis(const ConvAxis& forward, int64_t remainder, int axis, Pass& pass) {
  const int64_t divisor = std::gcd(forward.stride, forward.dilation);
  const int64_t period = forward.stride / divisor;
  const auto distance = [&](int64_t tap) { return remainder + forward.padding - (tap * forward.dilation); };
  // Taps are taken from the last to the first, so that the outputs they read ascend.
  int64_t last = forward.kernel - 1;
  while (last >= 0 && distance(last) % forward.stride != 0) --last;
  pass.shape.axes[axis] = {.input = forward.output,
                           .output = DivideRoundingUp(forward.input - remainder, forward.stride),
                           .kernel = last < 0 ? 0 : (last / period) + 1,
                           .dilation = forward.dilation / divisor,
                           .padding = -distance(last) / forward.stride};
  pass.taps.first[axis] = last;
  pass.taps.step[axis] = -period;
  pass.pixels.extent[axis] = forward.input;
  pass.pixels.first[axis] = remainder;
  pass.pixels.step[axis] = forward.stride;
}

}  // namespace

Pass ForwardPass(const ConvShape& shape) {
  Pass pass = {.shape = shape, .in_stride = shape.taps(), .out_stride = shape.in_channels * shape.taps()};
  for (int axis = 0; axis < 3; ++axis) {
    pass.taps.extent[axis] = shape.axes[axis].kernel;
    pass.pixels.extent[axis] = shape.axes[axis].output;
  }
  return pass;
}

void ForEachGradientPass(const ConvShape& shape, FunctionRef<void(const Pass&)> visit) {
  Pass pass = ForwardPass(shape);
  std::swap(pass.shape.in_channels, pass.shape.out_channels);
  std::swap(pass.in_stride, pass.out_stride);
  const auto remainders = [&](int axis) { return std::min(shape.axes[axis].stride, shape.axes[axis].input); };
  for (int64_t index = 0; index < remainders(0) * remainders(1) * remainders(2); ++index) {
    int64_t rest = index;
    for (int axis = 2; axis >= 0; --axis) {
      SetGradientAxis(shape.axes[axis], rest % remainders(axis), axis, pass);
      rest /= remainders(axis);
    }
    visit(pass);
  }
}

Point TapAt(const ConvShape& shape, int64_t tap) {
  const int64_t row = tap / shape.axes[2].kernel;
  return {row / shape.axes[1].kernel, row % shape.axes[1].kernel, tap % shape.axes[2].kernel};
}

PixelCursor::PixelCursor(const ConvShape& shape, int64_t pixel) : axes_(shape.axes), image_(pixel) {
  for (int axis = 2; axis >= 0; --axis) {
    point_[axis] = image_ % axes_[axis].output;
    image_ /= axes_[axis].output;
  }
}

Reach ReachOf(const ConvShape& shape, int64_t tap) {
  Reach reach = {.distance = TapAt(shape, tap)};
  for (int axis = 0; axis < 3; ++axis) {
    reach.distance[axis] *= shape.axes[axis].dilation;
    reach.pixels = (reach.pixels * shape.axes[axis].input) + reach.distance[axis];
  }
  return reach;
}

gemm::Range InsideImage(const ConvShape& shape, const PixelCursor& cursor, const Reach& reach, int64_t count) {
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t position = cursor.Origin(axis) + reach.distance[axis];
    if (position < 0 || position >= shape.axes[axis].input) return {};
  }
  const ConvAxis& row = shape.axes[2];
  const int64_t first = cursor.Origin(2) + reach.distance[2];
  // Stepping in from the ends is quicker than dividing, as padding is mostly a pixel or two.
  int64_t begin = 0;
  while (begin < count && first + (begin * row.stride) < 0) ++begin;
  while (count > begin && first + ((count - 1) * row.stride) >= row.input) --count;
  return {begin, count - begin};
}

}  // namespace ontrain::kernels::conv
