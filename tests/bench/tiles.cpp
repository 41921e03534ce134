#include "tiles.h"

#include "kernels/gemm/tile.h"
#include "kernels/simd.h"
#include "xnnpack/gemm.h"

namespace ontrain::bench {
namespace {

constexpr int kStride = kTileDepth + 4;

// The values do not matter. XNNPACK's panels begin with a bias.
alignas(64) float left[kTileRows * kStride];
alignas(64) float right[(kTileDepth + 1) * kTileColumns];
alignas(64) float result[kTileRows * kTileColumns];

void RunOurs() {
  namespace gemm = kernels::gemm;
  gemm::MultiplyBlock({left, kStride}, {right, int64_t{kTileDepth} * gemm::kPanelWidth, gemm::kPanelWidth},
                      {result, kTileColumns}, kTileRows, kTileColumns, kTileDepth);
}

template <auto kKernel, int kHeight>
void RunXnnpack() {
  const xnn_f32_default_params parameters = {};
  for (int column = 0; column < kTileColumns; column += 8) {
    for (int row = 0; row < kTileRows; row += kHeight) {
      kKernel(kHeight, 8, kTileDepth * sizeof(float), &left[row * kStride], kStride * sizeof(float),
              &right[column * (kTileDepth + 1)], &result[(row * kTileColumns) + column], kTileColumns * sizeof(float),
              8 * sizeof(float), &parameters);
    }
  }
}

}  // namespace

std::vector<Tile> Tiles() {
  return {
      {"tile ours", RunOurs},
#if defined(__wasm_relaxed_simd__)
      {"tile XNNPACK 4x8 loadsplat", RunXnnpack<xnn_f32_gemm_ukernel_4x8__wasmrelaxedsimd_fma_loadsplat, 4>},
      {"tile XNNPACK 6x8 loadsplat", RunXnnpack<xnn_f32_gemm_ukernel_6x8__wasmrelaxedsimd_fma_loadsplat, 6>},
      {"tile XNNPACK 6x8 splat", RunXnnpack<xnn_f32_gemm_ukernel_6x8__wasmrelaxedsimd_fma_splat, 6>},
#elif defined(__wasm_simd128__)
      {"tile XNNPACK 4x8 loadsplat", RunXnnpack<xnn_f32_gemm_ukernel_4x8__wasmsimd_loadsplat, 4>},
      {"tile XNNPACK 5x8 loadsplat", RunXnnpack<xnn_f32_gemm_ukernel_5x8__wasmsimd_loadsplat, 5>},
      {"tile XNNPACK 5x8 splat", RunXnnpack<xnn_f32_gemm_ukernel_5x8__wasmsimd_splat, 5>},
#endif
  };
}

void RunPeak() {
  const volatile float seed = 0.5F;
  const simd::Float4 factor = simd::Splat(seed);
  simd::Float4 sums[kPeakSums];
  for (simd::Float4& sum : sums) sum = simd::Splat(seed);
  for (int round = 0; round < kPeakRounds; ++round) {
    for (simd::Float4& sum : sums) sum = simd::MultiplyAdd(sum, factor, factor);
  }
  for (const simd::Float4& sum : sums) [[maybe_unused]]
    const volatile float kept = simd::SumOfLanes(sum);
}

}  // namespace ontrain::bench
