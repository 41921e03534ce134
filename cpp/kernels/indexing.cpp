#include "kernels/indexing.h"

#include <algorithm>

#include "kernels/copy.h"
#include "kernels/integers.h"
#include "kernels/vector_math.h"
#include "kernels/widen.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

ptrdiff_t RowOf(int64_t index, int length) { return static_cast<ptrdiff_t>(index < 0 ? index + length : index); }

void Update(ScatterMode mode, DataType type, std::byte* target, const std::byte* updates, int count) {
  if (mode == ScatterMode::kReplace) {
    CopyBytes(target, updates, static_cast<size_t>(count) * SizeOf(type));
  } else if (mode == ScatterMode::kAdd) {
    AddElements(type, target, updates, count);
  } else if (type == DataType::kFloat32) {
    auto* values = reinterpret_cast<float*>(target);
    for (int i = 0; i < count; i += kLanes) {
      const Float4 a = LoadPartial(values + i, count - i);
      const Float4 b = LoadPartial(reinterpret_cast<const float*>(updates) + i, count - i);
      const Float4 extreme = mode == ScatterMode::kMax ? Maximum(a, b) : Minimum(a, b);
      StorePartial(values + i, mode == ScatterMode::kMultiply ? a * b : extreme, count - i);
    }
  } else {
    const Function extreme = mode == ScatterMode::kMax ? Function::kMaximum : Function::kMinimum;
    const Function function = mode == ScatterMode::kMultiply ? Function::kMultiply : extreme;
    for (int i = 0; i < count; ++i) {
      WriteInteger(type, target, i,
                   ApplyToIntegers(function, ReadInteger(type, target, i), ReadInteger(type, updates, i)));
    }
  }
}

}  // namespace

void Gather(DataType type, AxisSplit table, std::span<const int64_t> indices, const std::byte* x, std::byte* y) {
  const auto count = static_cast<int>(indices.size());
  const ptrdiff_t row_bytes = ptrdiff_t{table.inner} * SizeOf(type);
  ParallelItems(int64_t{table.outer} * count, int64_t{table.inner} + 4, [&](int begin, int end) {
    for (int item = begin; item < end; ++item) {
      const ptrdiff_t row = (ptrdiff_t{item / count} * table.length) + RowOf(indices[item % count], table.length);
      if (IsHalf(type)) {
        Widen(type, reinterpret_cast<const uint16_t*>(x + (row * row_bytes)),
              reinterpret_cast<float*>(y) + (ptrdiff_t{item} * table.inner), table.inner);
      } else {
        CopyBytes(y + (item * row_bytes), x + (row * row_bytes), row_bytes);
      }
    }
  });
}

// Indices may repeat, so threads share out the other axes.
void Scatter(ScatterMode mode, DataType type, AxisSplit table, std::span<const int64_t> indices,
             const std::byte* updates, std::byte* y) {
  constexpr int kTileColumns = 32;
  const auto count = static_cast<int>(indices.size());
  const auto tiles = static_cast<int>(DivideRoundingUp(table.inner, kTileColumns));
  const ptrdiff_t size = SizeOf(type);
  const int64_t cost = int64_t{count} * (std::min(table.inner, kTileColumns) + 4);
  ParallelItems(int64_t{table.outer} * tiles, cost, [&](int begin, int end) {
    while (begin < end) {
      const ptrdiff_t outer = begin / tiles;
      const int taken = std::min(end - begin, tiles - (begin % tiles));
      const int column = begin % tiles * kTileColumns;
      const auto width = static_cast<int>(std::min<int64_t>(int64_t{taken} * kTileColumns, table.inner - column));
      for (int i = 0; i < count; ++i) {
        const ptrdiff_t to = (((outer * table.length) + RowOf(indices[i], table.length)) * table.inner) + column;
        const ptrdiff_t from = (((outer * count) + i) * table.inner) + column;
        Update(mode, type, y + (to * size), updates + (from * size), width);
      }
      begin += taken;
    }
  });
}

}  // namespace ontrain::kernels
