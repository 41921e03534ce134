#pragma once

#include <cstdint>

#include "kernels/conv/pass.h"
#include "kernels/convolution.h"
#include "kernels/gemm/matrix.h"

// The ways to compute a convolution. Workspaces count floats.
namespace ontrain::kernels::conv {

struct PassOperands {
  const float* source;
  const float* filter;
  // May be null.
  const float* bias;
  gemm::Clamp clamp;
  float* result;
  float* workspace;
};

struct FilterGradientOperands {
  const float* dy;
  const float* x;
  bool adds;
  float* gradient;
  float* workspace;
};

struct Method {
  int64_t (*pass_workspace)(const Pass&);
  void (*run_pass)(const Pass&, const PassOperands&);
  int64_t (*filter_gradient_workspace)(const ConvShape&);
  void (*filter_gradient)(const ConvShape&, const FilterGradientOperands&);
};

// Any convolution, as a product with its patch matrix.
extern const Method kDirect;
// One input and one output channel in each group.
extern const Method kDepthwise;
// Wide 3 by 3 layers, with 16 multiplications in place of 36.
extern const Method kWinograd;
bool SuitsWinograd(const ConvShape& shape);

}  // namespace ontrain::kernels::conv
