#include "microkernels.h"

#if defined(__wasm_relaxed_simd__)
#include <array>
#include <cmath>

#include "base/random.h"
#include "kernels/functions.h"
#include "kernels/matmul.h"
#include "kernels/reduce.h"
#include "xnnpack/gemm.h"
#include "xnnpack/reduce.h"
#include "xnnpack/vbinary.h"
#include "xnnpack/vunary.h"

namespace ontrain::bench {
namespace {

constexpr int kRows = 64;
constexpr int kColumns = 512;
constexpr int kSize = kRows * kColumns;
constexpr size_t kBytes = kSize * sizeof(float);
// The 4-bit matrix is [kColumns, kDepth].
constexpr int kDepth = 256;

alignas(64) float x[kSize + 4];
alignas(64) float other[kSize + 4];
alignas(64) float y[kSize + 4];
alignas(64) float zeros[kSize + 4];
alignas(64) std::byte workspace[kBytes];

std::byte* BytesOf(float* values) { return reinterpret_cast<std::byte*>(values); }

std::function<void()> Ours(Function function) {
  return [step = Formula::Step{.function = function}] {
    kernels::LoopOf(step, DataType::kFloat32)(
        {.step = &step, .operands = {BytesOf(x), BytesOf(other)}, .result = BytesOf(y), .count = kSize});
  };
}

std::function<void()> OurSum(kernels::AxisSplit shape) {
  return [shape] { kernels::Reduce(Reducer::kSum, DataType::kFloat32, shape, BytesOf(x), BytesOf(y), workspace); };
}

template <auto kKernel>
void Unary() {
  kKernel(kBytes, x, y, nullptr);
}

}  // namespace

std::vector<Pairing> Pairings() {
  for (int i = 0; i < kSize; ++i) {
    x[i] = (8 * RandomUniform(1, i)) - 4;
    other[i] = RandomUniform(2, i);
  }
  static const xnn_f32_scale_params one = {{1}};
  return {
      {"multiply", Ours(Function::kMultiply), [] { xnn_f32_vmul_ukernel__wasmsimd_u16(kBytes, x, other, y, {}); }},
      {"tanh", Ours(Function::kTanh), Unary<xnn_f32_vtanh_ukernel__wasmsimd_rational_9_8_div_u16>},
      {"GELU", Ours(Function::kGelu), Unary<xnn_f32_vgelu_ukernel__wasmsimd_rational_12_10_div_u16>},
      {"sum of a row", OurSum({1, kSize, 1}), [] { xnn_f32_rsum_ukernel__wasmsimd_u16_acc4(kBytes, x, y, &one); }},
      {"sums of columns", OurSum({1, kRows, kColumns}),
       [] { xnn_f32_rdsum_ukernel_7p7x__wasmsimd_c32(kRows, kColumns, x, kColumns * sizeof(float), zeros, y, &one); }},
      // XNNPACK's takes 8-bit activations and one scale a column, so it cannot stand in for ours.
      {"4-bit product of one row",
       [] {
         kernels::QuantizedMatMul({.m = 1, .n = kColumns, .k = kDepth}, x, {reinterpret_cast<uint8_t*>(x), other}, y,
                                  reinterpret_cast<float*>(workspace));
       },
       [] {
         const xnn_f32_qc4w_minmax_params bounds = {{-INFINITY, INFINITY, 8}};
         const xnn_qd8_quantization_params activations = {0, 1};
         xnn_qd8_f32_qc4w_gemm_minmax_ukernel_1x4c8__wasmsimd_dot16x2_ld64(
             1, kColumns, kDepth, reinterpret_cast<int8_t*>(x), kDepth, zeros, y, kColumns * sizeof(float),
             4 * sizeof(float), &bounds, &activations);
       }},
  };
}

}  // namespace ontrain::bench
#else
std::vector<ontrain::bench::Pairing> ontrain::bench::Pairings() { return {}; }
#endif
