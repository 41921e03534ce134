#pragma once

#include <array>
#include <cstdint>

#include "kernels/gemm/matrix.h"

// Convolutions of channels-last images with filters [groups * out_channels, in_channels, kernel...].
// Operands are contiguous, and may be read up to a vector past their end. The result is never empty.
namespace ontrain::kernels {

// Output i reads the inputs i * stride - padding + j * dilation, for j < kernel, that exist.
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;
};

struct ConvShape {
  int64_t batch = 0;
  int64_t groups = 1;
  // In each group.
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  // An image with fewer axes leaves the first ones as they are.
  std::array<ConvAxis, 3> axes;

  [[nodiscard]] int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  [[nodiscard]] int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  [[nodiscard]] bool depthwise() const { return in_channels == 1 && out_channels == 1 && groups > 1; }
};

int64_t ConvWorkspaceBytes(const ConvShape& shape);
// The bias may be null.
void Conv(const ConvShape& shape, const float* x, const float* filter, const float* bias, gemm::Clamp clamp, float* y,
          float* workspace);

int64_t ConvInputGradientWorkspaceBytes(const ConvShape& shape);
void ConvInputGradient(const ConvShape& shape, const float* dy, const float* filter, float* dx, float* workspace);

int64_t ConvFilterGradientWorkspaceBytes(const ConvShape& shape);
void ConvFilterGradient(const ConvShape& shape, const float* dy, const float* x, bool adds, float* gradient,
                        float* workspace);

}  // namespace ontrain::kernels
