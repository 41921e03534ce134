#include "kernels/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/integers.h"
#include "kernels/simd.h"
#include "kernels/work.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)
using Dimension = StridedCopy::Dimension;

// Columns that are transposed together: their source lines stay in the cache even when they all share one set.
constexpr int kTransposedColumns = 16;

template <typename T>
void CopyEach(const std::byte* source, std::byte* target, Dimension rows, Dimension columns) {
  for (int row = 0; row < rows.size; ++row) {
    const T* from = reinterpret_cast<const T*>(source) + (ptrdiff_t{row} * rows.source);
    T* to = reinterpret_cast<T*>(target) + (ptrdiff_t{row} * rows.target);
    for (ptrdiff_t i = 0; i < columns.size; ++i) to[i * columns.target] = from[i * columns.source];
  }
}

// Whole blocks of four by four.
template <bool kAdd>
void TransposeBlocks(const float* source, float* target, Dimension rows, Dimension columns) {
  const ptrdiff_t in = columns.source;
  const ptrdiff_t out = rows.target;
  for (int first = 0; first < columns.size; first += kTransposedColumns) {
    const int last = std::min(columns.size, first + kTransposedColumns);
    for (int row = 0; row < rows.size; row += kLanes) {
      for (int column = first; column < last; column += kLanes) {
        const float* from = source + row + (column * in);
        float* to = target + (row * out) + column;
        Float4 block[] = {Load(from), Load(from + in), Load(from + (2 * in)), Load(from + (3 * in))};
        Transpose(block[0], block[1], block[2], block[3]);
        for (int i = 0; i < kLanes; ++i) Store(to + (i * out), kAdd ? block[i] + Load(to + (i * out)) : block[i]);
      }
    }
  }
}

void AddEach(DataType type, const std::byte* source, std::byte* target, Dimension rows, Dimension columns) {
  for (ptrdiff_t row = 0; row < rows.size; ++row) {
    for (ptrdiff_t column = 0; column < columns.size; ++column) {
      const ptrdiff_t from = (row * rows.source) + (column * columns.source);
      const ptrdiff_t to = (row * rows.target) + (column * columns.target);
      if (type == DataType::kFloat32) {
        reinterpret_cast<float*>(target)[to] += reinterpret_cast<const float*>(source)[from];
      } else {
        const int64_t addend = ReadInteger(type, source, from);
        WriteInteger(type, target, to, ApplyToIntegers(Function::kAdd, ReadInteger(type, target, to), addend));
      }
    }
  }
}

void CopyScattered(DataType type, const std::byte* source, std::byte* target, Dimension rows, Dimension columns,
                   bool add) {
  if (add) {
    AddEach(type, source, target, rows, columns);
  } else if (SizeOf(type) == 4) {
    CopyEach<uint32_t>(source, target, rows, columns);
  } else {
    (SizeOf(type) == 1 ? CopyEach<uint8_t> : CopyEach<uint64_t>)(source, target, rows, columns);
  }
}

void CopyTransposed(const float* source, float* target, Dimension rows, Dimension columns, bool add) {
  const Dimension whole_rows = {rows.size / kLanes * kLanes, rows.source, rows.target};
  const Dimension whole_columns = {columns.size / kLanes * kLanes, columns.source, columns.target};
  (add ? TransposeBlocks<true> : TransposeBlocks<false>)(source, target, whole_rows, whole_columns);
  const auto copy_edge = [&](ptrdiff_t row, int row_count, ptrdiff_t column) {
    if (row_count == 0 || column == columns.size) return;
    CopyScattered(DataType::kFloat32, reinterpret_cast<const std::byte*>(source + row + (column * columns.source)),
                  reinterpret_cast<std::byte*>(target + (row * rows.target) + column),
                  {row_count, rows.source, rows.target},
                  {columns.size - static_cast<int>(column), columns.source, columns.target}, add);
  };
  copy_edge(0, whole_rows.size, whole_columns.size);
  copy_edge(whole_rows.size, rows.size - whole_rows.size, 0);
}

void RepeatAlongRows(const float* source, float* target, Dimension rows, int width) {
  for (ptrdiff_t row = 0; row < rows.size; ++row) {
    const Float4 value = Splat(source[row * rows.source]);
    float* to = target + (row * rows.target);
    ForEachVector(width, [&](int i, int lanes) { StorePartial(to + i, value, lanes); });
  }
}

void CopyMatrix(DataType type, const std::byte* source, std::byte* target, Dimension rows, Dimension columns,
                bool add) {
  const ptrdiff_t size = SizeOf(type);
  const bool dense_floats = type == DataType::kFloat32 && columns.target == 1;
  const auto* floats = reinterpret_cast<const float*>(source);
  if (columns.source == 1 && columns.target == 1 && columns.size >= kLanes) {
    for (ptrdiff_t row = 0; row < rows.size; ++row) {
      const std::byte* from = source + (row * rows.source * size);
      std::byte* to = target + (row * rows.target * size);
      add ? AddElements(type, to, from, columns.size) : CopyBytes(to, from, columns.size * size);
    }
  } else if (dense_floats && columns.source == 0 && !add) {
    RepeatAlongRows(floats, reinterpret_cast<float*>(target), rows, columns.size);
  } else if (dense_floats && rows.source == 1) {
    CopyTransposed(floats, reinterpret_cast<float*>(target), rows, columns, add);
  } else {
    CopyScattered(type, source, target, rows, columns, add);
  }
}

}  // namespace

void CopyBytes(std::byte* target, const std::byte* source, size_t count) {
  constexpr size_t kVector = sizeof(Float4);
  size_t i = 0;
  for (; i + (2 * kVector) <= count; i += 2 * kVector) {
    Int4 pair[2];
    std::memcpy(&pair[0], source + i, kVector);
    std::memcpy(&pair[1], source + i + kVector, kVector);
    std::memcpy(target + i, &pair[0], kVector);
    std::memcpy(target + i + kVector, &pair[1], kVector);
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (; i + sizeof(float) <= count; i += sizeof(float)) std::memmove(target + i, source + i, sizeof(float));
#pragma clang loop vectorize(disable) unroll(disable)
  for (; i < count; ++i) target[i] = source[i];
}

void AddElements(DataType type, std::byte* target, const std::byte* source, int count) {
  if (type != DataType::kFloat32) {
    AddEach(type, source, target, {}, {count, 1, 1});
    return;
  }
  auto* to = reinterpret_cast<float*>(target);
  const auto* from = reinterpret_cast<const float*>(source);
  ForEachVector(count, [&](int i, int lanes) {
    StorePartial(to + i, LoadPartial(to + i, lanes) + LoadPartial(from + i, lanes), lanes);
  });
}

void FillWithZeros(std::byte* target, int64_t count) {
  constexpr int64_t kPieceBytes = int64_t{1} << 17;
  ParallelRanges(count, kPieceBytes,
                 [&](int64_t begin, int64_t end) { std::memset(target + begin, 0, static_cast<size_t>(end - begin)); });
}

StridedCopy::StridedCopy(DataType type, const Shape& shape, const Shape& source_strides, const Shape& target_strides)
    : type_(type) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    Dimension next = {static_cast<int>(shape[axis]), static_cast<int>(source_strides[axis]),
                      static_cast<int>(target_strides[axis])};
    size_ *= next.size;
    if (!dimensions_.empty() && dimensions_.back().source == int64_t{next.source} * next.size &&
        dimensions_.back().target == int64_t{next.target} * next.size) {
      next.size *= dimensions_.back().size;
      dimensions_.pop_back();
    }
    dimensions_.push_back(next);
  }
  if (dimensions_.empty()) dimensions_.push_back({1, 0, 1});
  if (dimensions_.size() == 1) dimensions_.insert(dimensions_.begin(), Dimension{});
}

StridedCopy StridedCopy::InBestOrder(DataType type, const Shape& shape, const Shape& source_strides,
                                     const Shape& target_strides) {
  // The target's own order, by insertion.
  Shape order;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto narrower = [&](int64_t other) {
      return std::abs(target_strides[other]) < std::abs(target_strides[axis]);
    };
    order.insert(std::find_if(order.begin(), order.end(), narrower), static_cast<int64_t>(axis));
  }
  StridedCopy copy(type, Permute(shape, order), Permute(source_strides, order), Permute(target_strides, order));
  // The source's dense axis goes second from the end, so that both sides move whole cache lines.
  const auto last = copy.dimensions_.end() - 1;
  const auto dense = std::find_if(copy.dimensions_.begin(), last, [](Dimension axis) { return axis.source == 1; });
  if (dense != last && last->source != 0) std::rotate(dense, dense + 1, last);
  return copy;
}

bool StridedCopy::transposes() const {
  const Dimension columns = dimensions_.back();
  return dimensions_[dimensions_.size() - 2].source == 1 && columns.source != 0 && columns.target == 1;
}

void StridedCopy::Run(const std::byte* source, std::byte* target, bool add) const {
  constexpr int64_t kLine = 16;
  const int64_t unit = transposes() ? kLine * dimensions_.back().size : kLine;
  ParallelRanges(size_, RoundUp(Grain(size_, 1), unit), [&](int64_t begin, int64_t end) {
    CopyRange(source, target, 0, static_cast<int>(begin), static_cast<int>(end), add);
  });
}

void StridedCopy::Extract(const std::byte* source, std::byte* part, int begin, int end) const {
  CopyRange(source, part, begin, begin, end, false);
}

void StridedCopy::CopyRange(const std::byte* source, std::byte* target, int target_origin, int begin, int end,
                            bool add) const {
  const size_t rank = dimensions_.size();
  const ptrdiff_t size = SizeOf(type_);
  while (begin < end) {
    Dimension rows = dimensions_[rank - 2];
    Dimension columns = dimensions_[rank - 1];
    const int column = begin % columns.size;
    const int row = begin / columns.size % rows.size;
    ptrdiff_t from = (ptrdiff_t{row} * rows.source) + (ptrdiff_t{column} * columns.source);
    ptrdiff_t to = (ptrdiff_t{row} * rows.target) + (ptrdiff_t{column} * columns.target) - target_origin;
    int rest = begin / columns.size / rows.size;
    for (size_t axis = rank - 2; rest != 0; rest /= dimensions_[axis].size) {
      const Dimension& outer = dimensions_[--axis];
      from += ptrdiff_t{rest % outer.size} * outer.source;
      to += ptrdiff_t{rest % outer.size} * outer.target;
    }
    if (column == 0 && end - begin >= columns.size) {
      rows.size = std::min(rows.size - row, (end - begin) / columns.size);
    } else {
      rows.size = 1;
      columns.size = std::min(columns.size - column, end - begin);
    }
    CopyMatrix(type_, source + (from * size), target + (to * size), rows, columns, add);
    begin += rows.size * columns.size;
  }
}

}  // namespace ontrain::kernels
