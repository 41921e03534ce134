#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"
#include "kernels/convolution.h"

namespace ontrain::kernels::conv {

// A position along the three spatial axes.
using Point = std::array<int64_t, 3>;

// Part of a dense grid: along each axis, every `step`th position from `first`.
struct Lattice {
  Point extent = {};
  Point first = {};
  Point step = {1, 1, 1};

  // Where the lattice's `point` is in the grid, flat.
  [[nodiscard]] int64_t Index(const Point& point) const {
    int64_t index = 0;
    for (int axis = 0; axis < 3; ++axis) index = (index * extent[axis]) + first[axis] + (point[axis] * step[axis]);
    return index;
  }
  [[nodiscard]] int64_t grid_size() const { return extent[0] * extent[1] * extent[2]; }
};

// A convolution that takes some of a filter's taps and fills some of a result's pixels. The forward convolution is
// one pass. Its input gradient is one for each remainder of a pixel's position by the strides, since only some taps
// reach such pixels; and so no tap is multiplied by the gaps between strides.
struct Pass {
  ConvShape shape;
  Lattice taps;
  Lattice pixels;
  // The filter's strides along the channels that the pass reads and writes.
  int64_t in_stride = 0;
  int64_t out_stride = 0;

  [[nodiscard]] bool fills_result() const { return shape.output_pixels() == shape.batch * pixels.grid_size(); }
};

Pass ForwardPass(const ConvShape& shape);
// A pass may have no taps.
void ForEachGradientPass(const ConvShape& shape, FunctionRef<void(const Pass&)> visit);

// The position of a tap, from its flat index.
Point TapAt(const ConvShape& shape, int64_t tap);

// Walks over the output's pixels in order.
class PixelCursor {
 public:
  PixelCursor(const ConvShape& shape, int64_t pixel);

  [[nodiscard]] int64_t image() const { return image_; }
  [[nodiscard]] const Point& point() const { return point_; }
  // The input that tap 0 reads along an axis, which may lie outside the image.
  [[nodiscard]] int64_t Origin(int axis) const { return (point_[axis] * axes_[axis].stride) - axes_[axis].padding; }
  // The same as a flat index over all images.
  [[nodiscard]] int64_t OriginPixel() const {
    int64_t pixel = image_;
    for (int axis = 0; axis < 3; ++axis) pixel = (pixel * axes_[axis].input) + Origin(axis);
    return pixel;
  }
  // The pixels from this one to the end of its row.
  [[nodiscard]] int64_t RestOfRow() const { return axes_[2].output - point_[2]; }

  // At most to the start of the next row.
  void Advance(int64_t pixels) {
    point_[2] += pixels;
    for (int axis = 2; axis >= 0 && point_[axis] == axes_[axis].output; --axis) {
      point_[axis] = 0;
      ++(axis == 0 ? image_ : point_[axis - 1]);
    }
  }

 private:
  std::array<ConvAxis, 3> axes_;
  int64_t image_;
  Point point_ = {};
};

// What a tap reads, relative to tap 0.
struct Reach {
  Point distance = {};
  int64_t pixels = 0;
};
Reach ReachOf(const ConvShape& shape, int64_t tap);

// Of `count` pixels of a row, from the cursor on, those for which a tap falls inside the image.
gemm::Range InsideImage(const ConvShape& shape, const PixelCursor& cursor, const Reach& reach, int64_t count);

}  // namespace ontrain::kernels::conv
