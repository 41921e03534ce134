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
  int depth;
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

// The tallest tile whose sums and operands stay in registers.
constexpr int TileHeight(int vectors, Registers registers) {
  if (vectors == 1) return kMaxHeight;
  return registers == Registers::k16 ? std::max(2, 9 / vectors) : std::min(kMaxHeight, 18 / vectors);
}

// One step of the depth. The shorter side of the tile is held in registers while the longer one passes.
template <int kHeight, int kVectors>
[[gnu::always_inline]] inline void AddStep(const float* const (&rows)[kHeight], int offset, const float* right,
                                           Float4 (&sums)[kHeight][kVectors]) {
  constexpr bool kWide = kVectors > kHeight;
  for (int outer = 0; outer < (kWide ? kVectors : kHeight); ++outer) {
    for (int inner = 0; inner < (kWide ? kHeight : kVectors); ++inner) {
      const int i = kWide ? inner : outer;
      const int j = kWide ? outer : inner;
      sums[i][j] = simd::MultiplyAdd(simd::Splat(rows[i][offset]), simd::Load(right + (j * kLanes)), sums[i][j]);
    }
  }
}

// With kPacked, the left operand's rows are dense and the right one is a packed panel, so that several steps can share
// the upkeep of the pointers. The test between them does more than end the loop: without it, compilers hoist the loads
// of all the steps and spill the sums to make room.
template <int kHeight, int kVectors, bool kPacked>
[[gnu::always_inline]] inline void SumProducts(const Stack& stack, const float* left,
                                               Float4 (&sums)[kHeight][kVectors]) {
  constexpr int kSteps = kPacked ? 4 : 1;
  const float* rows[kHeight];
  for (int i = 0; i < kHeight; ++i) rows[i] = left + (i * stack.left_stride);
  const float* right = stack.right;
  int remaining = stack.depth;
#pragma clang loop unroll(disable)
  do {
#pragma clang loop unroll(full)
    for (int step = 0; step < kSteps; ++step) {
      AddStep(rows, step, right + (step * kPanelWidth), sums);
      if (step + 1 == kSteps) break;
      if (remaining == step + 1) return;
      asm volatile("" : "+r"(remaining));
    }
    for (int i = 0; i < kHeight; ++i) Advance(rows[i], kPacked ? kSteps : stack.left_step);
    Advance(right, kPacked ? kSteps * kPanelWidth : stack.right_step);
    remaining -= kSteps;
  } while (remaining != 0);
}

template <int kHeight, int kVectors, bool kPacked>
void MultiplyTiles(const Stack& stack, int row, int end) {
  for (; row < end; row += kHeight) {
    Float4 sums[kHeight][kVectors] = {};
    SumProducts<kHeight, kVectors, kPacked>(stack, stack.left + (row * stack.left_stride), sums);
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

// The tiles that have some number of vectors.
struct TileFamily {
  // By height, less one.
  std::array<TileFunction, kMaxHeight> strided = {};
  // At full height, by Registers.
  std::array<TileFunction, 2> packed = {};
};

template <int kVectors, int... kLower>
constexpr TileFamily FamilyOf(std::integer_sequence<int, kLower...> /*heights less one*/) {
  return {{MultiplyTiles<kLower + 1, kVectors, false>...},
          {MultiplyTiles<TileHeight(kVectors, Registers::k16), kVectors, true>,
           MultiplyTiles<TileHeight(kVectors, Registers::k32), kVectors, true>}};
}

template <int... kFewer>
constexpr std::array<TileFamily, kPanelVectors> Families(std::integer_sequence<int, kFewer...> /*vectors less one*/) {
  return {FamilyOf<kFewer + 1>(std::make_integer_sequence<int, TileHeight(kFewer + 1, Registers::k32)>())...};
}

void MultiplyStack(const Stack& stack, int rows, int vectors, Registers registers) {
  static constexpr auto kFamilies = Families(std::make_integer_sequence<int, kPanelVectors>());
  const TileFamily& family = kFamilies[vectors - 1];
  const int height = TileHeight(vectors, registers);
  const int rest = rows % height;
  const bool packed = stack.left_step == 1 && stack.right_step == kPanelWidth;
  (packed ? family.packed[static_cast<int>(registers)] : family.strided[height - 1])(stack, 0, rows - rest);
  if (rest > 0) family.strided[rest - 1](stack, rows - rest, rows);
}

Stack StackOf(const Matrix& left, const float* right, int64_t right_step, int depth, const Target& target) {
  return {left.data,
          static_cast<ptrdiff_t>(left.row_stride),
          static_cast<ptrdiff_t>(left.column_stride),
          right,
          static_cast<ptrdiff_t>(right_step),
          depth,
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
