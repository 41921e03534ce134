#include "kernels/convolution.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "product_checks.h"

namespace ontrain::kernels {
namespace {

using checks::ExpectClose;
using checks::Filled;
using checks::kNan;
using checks::Noise;
using checks::OnAnyThreads;
using checks::Workspace;

ConvAxis Along(int64_t input, int64_t kernel, int64_t stride = 1, int64_t padding = 0, int64_t dilation = 1) {
  return {input,  ((input + (2 * padding) - (dilation * (kernel - 1)) - 1) / stride) + 1, kernel, stride, dilation,
          padding};
}

ConvShape Square(int64_t batch, int64_t groups, int64_t in, int64_t out, const ConvAxis& axis) {
  return {batch, groups, in, out, {ConvAxis{}, axis, axis}};
}

// The input pixel that an output pixel's tap reads, or -1.
int64_t SourcePixel(const ConvShape& shape, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int index = 2; index >= 0; --index) {
    const ConvAxis& axis = shape.axes[index];
    const int64_t position = (pixel % axis.output * axis.stride) - axis.padding + (tap % axis.kernel * axis.dilation);
    if (position < 0 || position >= axis.input) return -1;
    source += position * stride;
    stride *= axis.input;
    pixel /= axis.output;
    tap /= axis.kernel;
  }
  return source + (pixel * stride);
}

struct Operands {
  explicit Operands(const ConvShape& shape)
      : x(Noise(shape.batch * shape.axes[0].input * shape.axes[1].input * shape.axes[2].input * shape.groups *
                    shape.in_channels,
                1)),
        filter(Noise(shape.groups * shape.out_channels * shape.in_channels * shape.taps(), 2)),
        bias(Noise(shape.groups * shape.out_channels, 3)),
        dy(Noise(shape.output_pixels() * bias.size(), 4)) {}

  Tensor x;
  Tensor filter;
  Tensor bias;
  Tensor dy;
};

struct Expected {
  Expected(const ConvShape& shape, const Operands& operands)
      : y(operands.dy.size()), dx(operands.x.size()), dw(operands.filter.size()) {
    const float* x = operands.x.data<float>();
    const float* filter = operands.filter.data<float>();
    const float* dy = operands.dy.data<float>();
    const int64_t outputs = operands.bias.size();
    const int64_t taps = shape.taps();
    for (int64_t index = 0; index < shape.output_pixels() * taps; ++index) {
      const int64_t source = SourcePixel(shape, index / taps, index % taps);
      for (int64_t out = 0; out < outputs && source >= 0; ++out) {
        const int64_t at = (index / taps * outputs) + out;
        for (int64_t in = 0; in < shape.in_channels; ++in) {
          const int64_t from = (((source * shape.groups) + (out / shape.out_channels)) * shape.in_channels) + in;
          const int64_t weight = (((out * shape.in_channels) + in) * taps) + (index % taps);
          y[at] += double{x[from]} * filter[weight];
          dx[from] += double{dy[at]} * filter[weight];
          dw[weight] += double{dy[at]} * x[from];
        }
      }
    }
  }

  std::vector<double> y;
  std::vector<double> dx;
  std::vector<double> dw;
};

Tensor Forward(const ConvShape& shape, const Operands& operands, const float* bias, gemm::Clamp clamp) {
  return OnAnyThreads([&] {
    Tensor y = Filled(operands.dy.size(), kNan);
    Conv(shape, operands.x.data<float>(), operands.filter.data<float>(), bias, clamp, y.data<float>(),
         Workspace(ConvWorkspaceBytes(shape)).data<float>());
    return y;
  });
}

Tensor InputGradient(const ConvShape& shape, const Operands& operands) {
  return OnAnyThreads([&] {
    Tensor dx = Filled(operands.x.size(), kNan);
    ConvInputGradient(shape, operands.dy.data<float>(), operands.filter.data<float>(), dx.data<float>(),
                      Workspace(ConvInputGradientWorkspaceBytes(shape)).data<float>());
    return dx;
  });
}

// When it adds, it does so to ones.
Tensor FilterGradient(const ConvShape& shape, const Operands& operands, bool adds) {
  return OnAnyThreads([&] {
    Tensor dw = Filled(operands.filter.size(), adds ? 1 : kNan);
    ConvFilterGradient(shape, operands.dy.data<float>(), operands.x.data<float>(), adds, dw.data<float>(),
                       Workspace(ConvFilterGradientWorkspaceBytes(shape)).data<float>());
    return dw;
  });
}

void Check(const ConvShape& shape) {
  std::vector<Shape> description = {{shape.batch, shape.groups, shape.in_channels, shape.out_channels}};
  for (const ConvAxis& axis : shape.axes) {
    description.push_back({axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.padding});
  }
  SCOPED_TRACE(testing::PrintToString(description));
  const Operands operands(shape);
  Expected expected(shape, operands);
  if (!expected.y.empty()) {
    ExpectClose(Forward(shape, operands, nullptr, {}), expected.y);
    for (size_t i = 0; i < expected.y.size(); ++i) {
      expected.y[i] = std::clamp(expected.y[i] + operands.bias.data<float>()[i % operands.bias.size()], -0.5, 60.0);
    }
    ExpectClose(Forward(shape, operands, operands.bias.data<float>(), {-0.5, 60}), expected.y);
  }
  if (!expected.dx.empty()) ExpectClose(InputGradient(shape, operands), expected.dx);
  if (expected.dw.empty()) return;
  ExpectClose(FilterGradient(shape, operands, false), expected.dw);
  for (double& value : expected.dw) value += 1;
  ExpectClose(FilterGradient(shape, operands, true), expected.dw);
}

TEST(ConvolutionTest, ComputesCommonLayers) {
  Check(Square(5, 1, 1, 32, Along(28, 3, 1, 1)));
  Check(Square(2, 1, 3, 16, Along(20, 7, 2, 3)));
  Check(Square(2, 1, 40, 30, Along(9, 3, 2, 1)));
  Check(Square(2, 1, 16, 28, Along(8, 1, 2)));
  Check(Square(1, 1, 3, 20, Along(16, 8, 8)));
  Check(Square(2, 3, 5, 14, Along(7, 3, 1, 2, 2)));
  Check(Square(1, 1, 130, 6, Along(3, 5, 1, 2)));
  Check({1, 1, 2, 3, {ConvAxis{}, ConvAxis{}, Along(400, 150, 3, 20)}});
}

TEST(ConvolutionTest, ComputesWideThreeByThreeLayers) {
  Check(Square(3, 1, 16, 20, Along(14, 3, 1, 1)));
  Check(Square(1, 1, 74, 67, Along(7, 3, 1, 1)));
  Check(Square(1, 1, 17, 18, Along(11, 3)));
  Check({2, 1, 16, 16, {ConvAxis{}, Along(3, 3, 1, 2), ConvAxis{9, 5, 3, 1, 1, -1}}});
}

TEST(ConvolutionTest, ComputesDepthwiseLayers) {
  Check(Square(3, 44, 1, 1, Along(20, 3, 1, 1)));
  Check({2, 8, 1, 1, {ConvAxis{}, ConvAxis{5, 6, 3, 2, 2, 4}, ConvAxis{70, 76, 3, 1, 1, 4}}});
  Check(Square(1, 4, 1, 1, Along(9, 5, 2, 2)));
  Check(Square(2, 19, 1, 1, Along(11, 3, 2, 1)));
  Check(Square(1, 9, 1, 1, Along(9, 7, 1, 3)));
  Check(Square(2, 4, 1, 3, Along(6, 3, 1, 1)));
  Check({1, 3, 1, 1, {ConvAxis{}, ConvAxis{}, Along(200, 4, 1, 3)}});
}

TEST(ConvolutionTest, ComputesAnyGeometry) {
  for (uint64_t trial = 0; trial < 150; ++trial) {
    uint64_t counter = 0;
    const auto between = [&](int64_t low, int64_t high) {
      return low + static_cast<int64_t>(MixKey(trial, counter++) % (high - low + 1));
    };
    ConvShape shape = {between(1, 2), between(1, 3), between(1, 5), between(1, 5)};
    if (trial % 3 == 0) shape = {2, between(2, 10), 1, 1};
    // Any output extent is valid: the padding after an axis follows from it.
    for (int64_t axis = between(0, 2); axis < 3; ++axis) {
      shape.axes[axis] = {between(1, 7), between(1, 5), between(1, 4), between(1, 4), between(1, 3), between(-1, 3)};
    }
    Check(shape);
  }
}

TEST(ConvolutionTest, SumsNothingToZero) {
  Check(Square(0, 1, 2, 3, Along(4, 3)));
  Check(Square(0, 3, 1, 1, Along(4, 3)));
  Check(Square(1, 1, 0, 3, Along(4, 3)));
  Check(Square(1, 1, 3, 0, Along(4, 3, 2)));
  Check(Square(1, 1, 2, 3, Along(2, 3)));
  Check(Square(1, 3, 1, 1, Along(2, 3)));
}

TEST(ConvolutionTest, NeverClampsNanAway) {
  for (const ConvShape& shape :
       {Square(1, 1, 2, 4, Along(5, 3)), Square(1, 8, 1, 1, Along(5, 3)), Square(1, 1, 16, 16, Along(10, 3))}) {
    const Operands operands(shape);
    operands.x.data<float>()[0] = kNan;
    const Tensor y = Forward(shape, operands, nullptr, {0, 6});
    EXPECT_TRUE(std::isnan(y.data<float>()[0]));
    EXPECT_FALSE(std::isnan(y.data<float>()[operands.bias.size()]));
  }
}

}  // namespace
}  // namespace ontrain::kernels
