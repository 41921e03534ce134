#include "kernels/gemm/packing.h"

#include <algorithm>
#include <cstddef>

#include "kernels/simd.h"
#include "kernels/xnnpack_kernels.h"

namespace ontrain::kernels::gemm {
namespace {

using simd::Float4;
using simd::kLanes;

// Lanes past the last column are zero: stale ones could be subnormal, which is slow.
void GatherVectors(const Matrix& source, int depth, int lanes, float* target) {
  const auto step = static_cast<ptrdiff_t>(source.column_stride);
  for (int k = 0; k < depth; ++k, target += kPanelWidth) {
    const float* row = source.At(k, 0);
    simd::Store(target, Float4{row[0], lanes > 1 ? row[step] : 0, lanes > 2 ? row[2 * step] : 0,
                               lanes > 3 ? row[3 * step] : 0});
  }
}

// Four dense columns. `depth` is a multiple of four.
void TransposeVectors(const Matrix& source, int depth, float* target) {
  const float* columns[] = {source.At(0, 0), source.At(0, 1), source.At(0, 2), source.At(0, 3)};
  for (int k = 0; k < depth; k += kLanes, target += ptrdiff_t{kLanes} * kPanelWidth) {
    Float4 rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = simd::Load(columns[i] + k);
    simd::Transpose(rows[0], rows[1], rows[2], rows[3]);
    for (int i = 0; i < kLanes; ++i) simd::Store(target + (i * kPanelWidth), rows[i]);
  }
}

// WebAssembly cannot prefetch. But a bare load from each cache line lets far more misses overlap than transposing does.
void TouchColumns(const Matrix& source, int depth, int columns) {
  constexpr int kLineFloats = 16;
  for (int column = 0; column < columns; ++column) {
    const volatile float* values = source.At(0, column);
    for (int k = 0; k < depth; k += kLineFloats) static_cast<void>(values[k]);
  }
}

// Whole panels of dense rows. A few rows at a time go across them all, so that the source is read in long runs.
void CopyPanels(const Matrix& source, int depth, int count, float* panels) {
  constexpr int kRowsAtOnce = 8;
  const auto stride = static_cast<ptrdiff_t>(source.row_stride);
  for (int first = 0; first < depth; first += kRowsAtOnce) {
    const int rows = std::min(kRowsAtOnce, depth - first);
    for (int panel = 0; panel < count; ++panel) {
      const float* from = source.data + ((first * stride) + (panel * kPanelWidth));
      float* to = panels + (((panel * depth) + first) * kPanelWidth);
      for (int k = 0; k < rows; ++k) {
        for (int j = 0; j < kPanelWidth; j += kLanes) {
          simd::Store(to + (k * kPanelWidth) + j, simd::Load(from + (k * stride) + j));
        }
      }
    }
  }
}

}  // namespace

Panels PackPanels(const Matrix& source, int depth, int columns, float* panels) {
  const int copied = source.column_stride == 1 ? columns / kPanelWidth : 0;
  CopyPanels(source, depth, copied, panels);
  for (int column = copied * kPanelWidth; column < columns; column += kLanes) {
    float* target = panels + ((column / kPanelWidth * depth * kPanelWidth) + (column % kPanelWidth));
    const int lanes = std::min(kLanes, columns - column);
    const Matrix strip = source.From(0, column);
    int done = 0;
    if (lanes == kLanes && source.column_stride == 1) {
      for (; done < depth; ++done) simd::Store(target + (done * kPanelWidth), simd::Load(strip.At(done, 0)));
    } else if (lanes == kLanes && source.row_stride == 1) {
      done = depth / kLanes * kLanes;
      if (column % kPanelWidth == 0) TouchColumns(strip, depth, std::min(kPanelWidth, columns - column));
      TransposeVectors(strip, done, target);
    }
    if (done < depth) GatherVectors(strip.From(done, 0), depth - done, lanes, target + (done * kPanelWidth));
  }
  return {panels, int64_t{depth} * kPanelWidth, kPanelWidth};
}

void TransposeBlock(const Matrix& source, int64_t rows, int64_t columns, float* target, int64_t target_stride) {
  // The microkernel runs down the columns. Few enough rows at a time stay in the cache whatever their stride.
  constexpr int64_t kRowsAtOnce = 16;
  for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
    xnnpack::kTranspose(reinterpret_cast<const uint32_t*>(source.At(row, 0)), reinterpret_cast<uint32_t*>(target + row),
                        static_cast<size_t>(source.row_stride) * sizeof(float),
                        static_cast<size_t>(target_stride) * sizeof(float), static_cast<size_t>(columns),
                        static_cast<size_t>(std::min(kRowsAtOnce, rows - row)));
  }
}

}  // namespace ontrain::kernels::gemm
