#pragma once

#include <cstdint>

#include "kernels/gemm/matrix.h"

namespace ontrain::kernels::gemm {

// The columns of the right operand that one pass over the left one multiplies. Without a fused multiply-add, products
// need registers of their own. The native build has the wider panels, so that its tests cover them.
#if defined(__wasm_simd128__) && !defined(__wasm_relaxed_simd__)
inline constexpr int kPanelWidth = 12;
#else
inline constexpr int kPanelWidth = 24;
#endif
// Every tile's height divides this.
inline constexpr int kRowUnit = 12;

// A right operand as panels of kPanelWidth columns, with dense rows. A last, narrower panel is read in whole vectors.
struct Panels {
  const float* data = nullptr;
  int64_t panel_stride = kPanelWidth;
  int64_t row_stride = 0;
};

// The vector registers that tiles may fill. Each element is summed in the same order whichever it is.
enum class Registers : uint8_t { k16, k32 };
Registers HostRegisters();

// target = clamp(left [rows, depth] right [depth, columns] + addend), on the calling thread. No extent is zero.
void MultiplyBlock(const Matrix& left, const Panels& right, const Target& target, int rows, int columns, int depth,
                   Registers registers = HostRegisters());

// target = clamp(the sum of `count` blocks + addend). The blocks have dense rows, and lie `spacing` apart.
void FinishBlock(const Matrix& first, int64_t count, int64_t spacing, const Target& target, int64_t rows, int columns);

}  // namespace ontrain::kernels::gemm
