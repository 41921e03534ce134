#include "kernels/gemm/tile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include "kernels/simd.h"

namespace ontrain::kernels::gemm {
namespace {

using simd::Float4;
using simd::kLanes;

constexpr int kPanelVectors = kPanelWidth / kLanes;
constexpr int kMaxHeight = 6;

// Tiles stacked on one another against one panel, in the machine's own word size.
struct Stack {
  const float* left;
  ptrdiff_t left_stride;
  ptrdiff_t left_step;
  const float* right;
  ptrdiff_t right_step;
  const float* right_end;
  float* target;
  ptrdiff_t target_stride;
  const float* addend;
  ptrdiff_t addend_stride;
  Clamp clamp;
  bool clamps;
};

// Steps a pointer where the optimizer cannot see it. It would otherwise turn the pointers of a loop into sums of a
// base and a shared counter, which WebAssembly's addressing has no form for.
inline void Advance(const float*& pointer, ptrdiff_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
}

// The loop over the depth is not unrolled: the compilers would hoist its loads, and spill the sums to make room.
template <int kHeight, int kVectors>
[[gnu::always_inline]] inline void SumProducts(const Stack& stack, const float* left,
                                               Float4 (&sums)[kHeight][kVectors]) {
  const float* rows[kHeight];
  for (int i = 0; i < kHeight; ++i) rows[i] = left + (i * stack.left_stride);
  const float* right = stack.right;
#pragma clang loop unroll(disable)
  do {
    for (int i = 0; i < kHeight; ++i) {
      const Float4 factor = simd::Splat(*rows[i]);
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = simd::MultiplyAdd(factor, simd::Load(right + (j * kLanes)), sums[i][j]);
      }
    }
    for (int i = 0; i < kHeight; ++i) Advance(rows[i], stack.left_step);
    Advance(right, stack.right_step);
  } while (right != stack.right_end);
}

template <int kHeight, int kVectors>
void MultiplyTiles(const Stack& stack, int row, int end) {
  for (; row < end; row += kHeight) {
    Float4 sums[kHeight][kVectors] = {};
    SumProducts(stack, stack.left + (row * stack.left_stride), sums);
    if (stack.addend != nullptr) {
      for (int i = 0; i < kHeight; ++i) {
        const float* addend = stack.addend + ((row + i) * stack.addend_stride);
        for (int j = 0; j < kVectors; ++j) sums[i][j] += simd::Load(addend + (j * kLanes));
      }
    }
    if (stack.clamps) {
      const Float4 low = simd::Splat(stack.clamp.low);
      const Float4 high = simd::Splat(stack.clamp.high);
      for (int i = 0; i < kHeight; ++i) {
        for (int j = 0; j < kVectors; ++j) sums[i][j] = simd::Clamp(sums[i][j], low, high);
      }
    }
    float* target = stack.target + (row * stack.target_stride);
    const ptrdiff_t stride = stack.target_stride;
    for (int i = 0; i < kHeight; ++i) {
      for (int j = 0; j < kVectors; ++j) simd::Store(target + (i * stride) + (j * kLanes), sums[i][j]);
    }
  }
}

using TileFunction = void (*)(const Stack&, int, int);

template <size_t... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> TileTable(std::index_sequence<kIndex...> /*indices*/) {
  return {MultiplyTiles<(kIndex % kMaxHeight) + 1, (kIndex / kMaxHeight) + 1>...};
}

TileFunction TileOf(int height, int vectors) {
  static constexpr auto kTiles = TileTable(std::make_index_sequence<size_t{kMaxHeight} * kPanelVectors>());
  return kTiles[((vectors - 1) * kMaxHeight) + height - 1];
}

// The tallest tile whose sums and operands stay in registers.
int TileHeight(int vectors, Registers registers) {
  if (vectors == 1) return kMaxHeight;
  if (registers == Registers::k32) return vectors <= 3 ? kMaxHeight : 4;
  return std::max(2, 9 / vectors);
}

void MultiplyStack(const Stack& stack, int rows, int vectors, Registers registers) {
  const int height = TileHeight(vectors, registers);
  const int rest = rows % height;
  if (rows > rest) TileOf(height, vectors)(stack, 0, rows - rest);
  if (rest > 0) TileOf(rest, vectors)(stack, rows - rest, rows);
}

Stack StackOf(const Matrix& left, const float* right, int64_t right_step, int depth, const Target& target) {
  return {left.data,
          static_cast<ptrdiff_t>(left.row_stride),
          static_cast<ptrdiff_t>(left.column_stride),
          right,
          static_cast<ptrdiff_t>(right_step),
          right + (depth * right_step),
          target.data,
          static_cast<ptrdiff_t>(target.stride),
          target.addend,
          static_cast<ptrdiff_t>(target.addend_stride),
          target.clamp,
          target.clamp.active()};
}

// Tiles store whole vectors, so a panel that ends inside one goes through a buffer.
void MultiplyRaggedPanel(const Matrix& left, const float* right, int64_t right_step, const Target& target, int rows,
                         int columns, int depth, Registers registers) {
  float buffer[kRowUnit * kPanelWidth];
  for (int row = 0; row < rows; row += kRowUnit) {
    const int height = std::min(kRowUnit, rows - row);
    const Stack stack = StackOf(left.From(row, 0), right, right_step, depth, {buffer, kPanelWidth});
    MultiplyStack(stack, height, (columns / kLanes) + 1, registers);
    FinishBlock({buffer, kPanelWidth}, 1, 0, target.From(row, 0), height, columns);
  }
}

}  // namespace

Registers HostRegisters() {
  // WebAssembly does not name its processor, but only on x86 is the NaN that an operation makes negative.
  static const Registers registers = [] {
    const volatile float infinity = std::numeric_limits<float>::infinity();
    return std::signbit(infinity - infinity) ? Registers::k16 : Registers::k32;  // NOLINT(misc-redundant-expression)
  }();
  return registers;
}

void MultiplyBlock(const Matrix& left, const Panels& right, const Target& target, int rows, int columns, int depth,
                   Registers registers) {
  for (int column = 0; column < columns; column += kPanelWidth) {
    const float* panel = right.data + (column / kPanelWidth * right.panel_stride);
    const int width = std::min(kPanelWidth, columns - column);
    const Target part = target.From(0, column);
    if (width % kLanes == 0) {
      MultiplyStack(StackOf(left, panel, right.row_stride, depth, part), rows, width / kLanes, registers);
    } else {
      MultiplyRaggedPanel(left, panel, right.row_stride, part, rows, width, depth, registers);
    }
  }
}

void FinishBlock(const Matrix& first, int64_t count, int64_t spacing, const Target& target, int64_t rows, int columns) {
  const Float4 low = simd::Splat(target.clamp.low);
  const Float4 high = simd::Splat(target.clamp.high);
  for (int64_t row = 0; row < rows; ++row) {
    const Target line = target.From(row, 0);
    simd::ForEachVector(columns, [&](int column, int lanes) {
      Float4 sum = {};
      for (int64_t block = 0; block < count; ++block) {
        sum += simd::LoadPartial(first.data + ((row * first.row_stride) + (block * spacing) + column), lanes);
      }
      if (line.addend != nullptr) sum += simd::LoadPartial(line.addend + column, lanes);
      simd::StorePartial(line.data + column, simd::Clamp(sum, low, high), lanes);
    });
  }
}

}  // namespace ontrain::kernels::gemm
