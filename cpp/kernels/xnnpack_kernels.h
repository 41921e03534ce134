#pragma once

#include "xnnpack/dwconv.h"
#include "xnnpack/raddstoreexpminusmax.h"
#include "xnnpack/transpose.h"
#include "xnnpack/vunary.h"

// XNNPACK's microkernels for the instruction set being compiled. xnnpack.cmake lists their sources.
namespace ontrain::kernels::xnnpack {

#if defined(__wasm_relaxed_simd__)
inline constexpr auto kDepthwise4 = xnn_f32_dwconv_ukernel_4p8c__wasmrelaxedsimd_fma;
inline constexpr auto kDepthwise9 = xnn_f32_dwconv_ukernel_9p8c__wasmrelaxedsimd_fma;
inline constexpr auto kSumExponentials = xnn_f32_raddstoreexpminusmax_ukernel__wasmrelaxedsimd_rr2_p5_u16_acc2;
inline constexpr auto kSigmoid = xnn_f32_vsigmoid_ukernel__wasmrelaxedsimd_fma_rr2_p5_div_u16;
#elif defined(__wasm_simd128__)
inline constexpr auto kDepthwise4 = xnn_f32_dwconv_ukernel_4p8c__wasmsimd;
inline constexpr auto kDepthwise9 = xnn_f32_dwconv_ukernel_9p8c__wasmsimd;
inline constexpr auto kSumExponentials = xnn_f32_raddstoreexpminusmax_ukernel__wasmsimd_rr2_p5_u16_acc2;
inline constexpr auto kSigmoid = xnn_f32_vsigmoid_ukernel__wasmsimd_rr2_p5_div_u16;
#else
inline constexpr auto kDepthwise4 = xnn_f32_dwconv_ukernel_4p2c__scalar;
inline constexpr auto kDepthwise9 = xnn_f32_dwconv_ukernel_9p2c__scalar;
inline constexpr auto kSumExponentials = xnn_f32_raddstoreexpminusmax_ukernel__scalar_rr2_p5_u4_acc4;
inline constexpr auto kSigmoid = xnn_f32_vsigmoid_ukernel__scalar_rr2_p5_div_u1;
#endif

#if defined(__wasm_simd128__)
inline constexpr int kDepthwiseChannels = 8;
inline constexpr auto kTranspose = xnn_x32_transposec_ukernel__4x4_reuse_multi_wasmsimd;
#else
inline constexpr int kDepthwiseChannels = 2;
inline constexpr auto kTranspose = xnn_x32_transposec_ukernel__4x4_scalar_int;
#endif

}  // namespace ontrain::kernels::xnnpack
