#include "kernels/matmul.h"

#include <algorithm>
#include <utility>

#include "base/parallel.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/packing.h"
#include "kernels/simd.h"
#include "kernels/widen.h"

namespace ontrain::kernels {
namespace {

using gemm::Matrix;
using gemm::Range;
using gemm::Target;
using simd::Float4;
using simd::kLanes;

// Up to this many rows, copying the right operand would cost more than multiplying by it.
constexpr int64_t kFewRows = 4;

int64_t RowEntry(const Shape& values) { return values[values.size() - 2]; }
int64_t ColumnEntry(const Shape& values) { return values.back(); }

void TransposeProduct(MatMulShape& product) {
  std::swap(product.a_strides, product.b_strides);
  for (Shape* values :
       {&product.shape, &product.a_strides, &product.b_strides, &product.addend_strides, &product.y_strides}) {
    if (!values->empty()) std::swap(values->back(), (*values)[values->size() - 2]);
  }
}

// Merges into the rows each leading axis that b is the same along and that the others are evenly spaced over.
void MergeRows(MatMulShape& product) {
  while (product.shape.size() > 2) {
    const size_t axis = product.shape.size() - 3;
    const int64_t size = product.shape[axis];
    const int64_t rows = product.shape[axis + 1];
    const auto merges = [&](const Shape& strides) {
      return strides.empty() || rows == 1 || strides[axis] == rows * strides[axis + 1];
    };
    if (size != 1 && (product.b_strides[axis] != 0 || !merges(product.a_strides) || !merges(product.addend_strides) ||
                      !merges(product.y_strides))) {
      return;
    }
    const auto drop = [](Shape& values, size_t index) { values.erase(values.begin() + static_cast<int>(index)); };
    for (Shape* strides : {&product.a_strides, &product.addend_strides, &product.y_strides}) {
      if (!strides->empty()) drop(*strides, rows == 1 ? axis + 1 : axis);
    }
    drop(product.b_strides, axis);
    drop(product.shape, axis);
    product.shape[axis] = size * rows;
  }
}

int64_t ItemOffset(const Shape& shape, const Shape& strides, int64_t item) {
  int64_t offset = 0;
  for (int axis = static_cast<int>(shape.size()) - 3; axis >= 0; --axis) {
    offset += item % shape[axis] * strides[axis];
    item /= shape[axis];
  }
  return offset;
}

Matrix ItemOf(const Shape& shape, const Shape& strides, const float* data, int64_t item) {
  return {data + ItemOffset(shape, strides, item), RowEntry(strides), ColumnEntry(strides)};
}

// A block of b: in place, or widened into `scratch`.
Matrix BlockOfB(const MatMulShape& product, const void* b, int64_t item, Range depth, Range columns, float* scratch) {
  if (!IsHalf(product.b_type)) {
    return ItemOf(product.shape, product.b_strides, static_cast<const float*>(b), item)
        .From(depth.begin, columns.begin);
  }
  const bool by_rows = ColumnEntry(product.b_strides) == 1;
  const auto [lines, along] = by_rows ? std::pair(depth, columns) : std::pair(columns, depth);
  const int64_t stride = by_rows ? RowEntry(product.b_strides) : ColumnEntry(product.b_strides);
  const Matrix block{scratch, gemm::PaddedStride(along.size)};
  for (int64_t line = 0; line < lines.size; ++line) {
    Widen(product.b_type, static_cast<const uint16_t*>(b) + (((lines.begin + line) * stride) + along.begin),
          scratch + (line * block.row_stride), static_cast<int>(along.size));
  }
  return by_rows ? block : block.Transposed();
}

gemm::Problem ProblemOf(const MatMulShape& product) {
  const int64_t m = RowEntry(product.shape);
  const bool streams = m <= kFewRows && ColumnEntry(product.b_strides) == 1 && RowEntry(product.b_strides) > 0;
  return {.batch = Product(product.shape, 0, static_cast<int>(product.shape.size()) - 2),
          .m = m,
          .n = ColumnEntry(product.shape),
          .k = product.depth,
          .left_cost = ColumnEntry(product.a_strides) == 1 ? 0.25 : 1,
          .right_cost = 1,
          .streams = streams};
}

// A few rows times a transposed matrix, as in generating a token, are dot products of what lies in memory as it is.
bool TakesDotProducts(const MatMulShape& product) {
  return RowEntry(product.shape) <= kFewRows && product.depth >= 4 * kLanes && ColumnEntry(product.a_strides) == 1 &&
         RowEntry(product.b_strides) == 1 &&
         (!IsHalf(product.b_type) || product.depth * kLanes <= gemm::kSourceScratch);
}

// The dot products of `row` with four columns, of which the last is repeated if there are fewer.
Float4 DotProducts(const float* row, const Matrix& b, int lanes, int depth) {
  const float* columns[kLanes];
  for (int i = 0; i < kLanes; ++i) columns[i] = b.At(0, std::min(i, lanes - 1));
  Float4 sums[kLanes] = {};
  simd::ForEachVector(depth, [&](int k, int count) {
    const Float4 factors = simd::LoadPartial(row + k, count);
    for (int i = 0; i < kLanes; ++i) {
      sums[i] = simd::MultiplyAdd(factors, simd::LoadPartial(columns[i] + k, count), sums[i]);
    }
  });
  simd::Transpose(sums[0], sums[1], sums[2], sums[3]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void MultiplyByDotProducts(const MatMulShape& product, const float* a, const void* b,
                           FunctionRef<Target(int64_t)> target_of) {
  const gemm::Problem problem = ProblemOf(product);
  const int64_t vectors = DivideRoundingUp(problem.n, kLanes);
  gemm::ForEachRange(problem.batch * vectors, static_cast<double>(2 * problem.m * problem.k), [&](Range range) {
    for (int64_t index = range.begin; index < range.end(); ++index) {
      const int64_t item = index / vectors;
      const int64_t column = index % vectors * kLanes;
      const int lanes = static_cast<int>(std::min<int64_t>(kLanes, problem.n - column));
      const Matrix left = ItemOf(product.shape, product.a_strides, a, item);
      const Matrix right =
          BlockOfB(product, b, item, {0, problem.k}, {column, lanes}, reinterpret_cast<float*>(ThreadScratch()));
      float sums[kFewRows * kLanes];
      for (int64_t row = 0; row < problem.m; ++row) {
        simd::Store(sums + (row * kLanes), DotProducts(left.At(row, 0), right, lanes, static_cast<int>(problem.k)));
      }
      gemm::FinishBlock({sums, kLanes}, 1, 0, target_of(item).From(0, column), problem.m, lanes);
    }
  });
}

void CopyAddend(const MatMulShape& product, const float* addend, float* y) {
  const gemm::Problem problem = ProblemOf(product);
  gemm::ForEachRange(problem.batch * problem.m, static_cast<double>(problem.n), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end(); ++row) {
      const int64_t item = row / problem.m;
      const Matrix source = ItemOf(product.shape, product.addend_strides, addend, item).From(row % problem.m, 0);
      float* line =
          y + (ItemOffset(product.shape, product.y_strides, item) + (row % problem.m * RowEntry(product.y_strides)));
      for (int64_t column = 0; column < problem.n; ++column) line[column] = *source.At(0, column);
    }
  });
}

}  // namespace

MatMul::MatMul(MatMulShape shape) : shape_(std::move(shape)) {
  MergeRows(shape_);
  // Tiles want y's rows dense, and long.
  const bool one_column = ColumnEntry(shape_.shape) == 1;
  swapped_ = one_column ? RowEntry(shape_.y_strides) == 1 : ColumnEntry(shape_.y_strides) != 1;
  if (swapped_) TransposeProduct(shape_);
}

int64_t MatMul::WorkspaceBytes() const {
  return TakesDotProducts(shape_) ? 0 : gemm::WorkspaceFloats(ProblemOf(shape_)) * int64_t{sizeof(float)};
}

void MatMul::Run(const float* a, const void* b, const float* addend, float* y, float* workspace) const {
  if (swapped_) b = std::exchange(a, static_cast<const float*>(b));
  const Shape& shape = shape_.shape;
  const bool copies = addend != nullptr && ColumnEntry(shape_.addend_strides) != 1 && ColumnEntry(shape) != 1;
  if (copies) CopyAddend(shape_, addend, y);
  const auto target = [&](int64_t item) {
    float* data = y + ItemOffset(shape, shape_.y_strides, item);
    Matrix added;
    if (copies) {
      added = {data, RowEntry(shape_.y_strides)};
    } else if (addend != nullptr) {
      added = ItemOf(shape, shape_.addend_strides, addend, item);
    }
    return Target{data, RowEntry(shape_.y_strides), added.data, added.row_stride, shape_.clamp};
  };
  if (TakesDotProducts(shape_)) {
    MultiplyByDotProducts(shape_, a, b, target);
    return;
  }
  const gemm::Problem problem = ProblemOf(shape_);
  const auto left = [&](int64_t item, Range rows, Range depth, float* scratch) {
    const Matrix block = ItemOf(shape, shape_.a_strides, a, item).From(rows.begin, depth.begin);
    return gemm::StridedLeft(problem, block, rows, depth, scratch);
  };
  const auto right = [&](int64_t item, Range depth, Range columns, float* scratch) {
    const Matrix block = BlockOfB(shape_, b, item, depth, columns, scratch + gemm::kSourceScratch);
    return gemm::StridedRight(problem, block, depth, columns, scratch);
  };
  gemm::Multiply(problem, {left, right, target}, workspace);
}

}  // namespace ontrain::kernels
