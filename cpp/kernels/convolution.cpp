#include "kernels/convolution.h"

#include <algorithm>

#include "kernels/conv/methods.h"
#include "kernels/conv/pass.h"

namespace ontrain::kernels {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

const conv::Method& MethodFor(const ConvShape& shape) {
  if (shape.depthwise()) return conv::kDepthwise;
  return conv::SuitsWinograd(shape) ? conv::kWinograd : conv::kDirect;
}

}  // namespace

int64_t ConvWorkspaceBytes(const ConvShape& shape) {
  return MethodFor(shape).pass_workspace(conv::ForwardPass(shape)) * kFloatBytes;
}

void Conv(const ConvShape& shape, const float* x, const float* filter, const float* bias, gemm::Clamp clamp, float* y,
          float* workspace) {
  MethodFor(shape).run_pass(conv::ForwardPass(shape), {x, filter, bias, clamp, y, workspace});
}

int64_t ConvInputGradientWorkspaceBytes(const ConvShape& shape) {
  int64_t floats = 0;
  conv::ForEachGradientPass(
      shape, [&](const conv::Pass& pass) { floats = std::max(floats, MethodFor(shape).pass_workspace(pass)); });
  return floats * kFloatBytes;
}

void ConvInputGradient(const ConvShape& shape, const float* dy, const float* filter, float* dx, float* workspace) {
  conv::ForEachGradientPass(shape, [&](const conv::Pass& pass) {
    MethodFor(shape).run_pass(pass, {dy, filter, nullptr, {}, dx, workspace});
  });
}

int64_t ConvFilterGradientWorkspaceBytes(const ConvShape& shape) {
  return MethodFor(shape).filter_gradient_workspace(shape) * kFloatBytes;
}

void ConvFilterGradient(const ConvShape& shape, const float* dy, const float* x, bool adds, float* gradient,
                        float* workspace) {
  MethodFor(shape).filter_gradient(shape, {dy, x, adds, gradient, workspace});
}

}  // namespace ontrain::kernels
