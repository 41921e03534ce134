#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/shape.h"
#include "graph/primitives.h"
#include "kernels/work.h"

namespace ontrain::kernels {

// Says which pixels of a source image each pixel of a target image draws on. Images are channels-last. A sum's
// gradient gathers too, through the reversed window, so that every pixel has one writer.
class Pooling {
 public:
  // From an input to its pooled output.
  static Pooling Forward(const Window& window, const Shape& input, const Shape& output);
  // From the output's gradient to the input's.
  static Pooling Backward(const Window& window, const Shape& input, const Shape& output);

  void Sum(const float* source, float* target) const;
  // Forward only. `positions` may be null.
  void Max(const float* x, float* y, int32_t* positions) const;

  // Source coordinates first, first + step, ...
  struct Taps {
    int first = 0;
    int count = 0;
  };

  struct Dimension {
    int source_size = 1;
    int step = 1;
    // By target coordinate.
    std::vector<Taps> taps = {{0, 1}};
  };

 private:
  Pooling(const Window& window, const Shape& input, const Shape& output, bool backward);

  template <typename Visit>
  void ForEachPixel(const Visit& visit) const;

  int batch_ = 0;
  int channels_ = 0;
  // Images of lower rank have leading axes of size 1.
  std::array<Dimension, 3> axes_;
};

// `input` is images, pixels and channels.
void MaxPoolGradient(AxisSplit input, int output_pixels, const float* dy, const int32_t* positions, float* dx);

}  // namespace ontrain::kernels
