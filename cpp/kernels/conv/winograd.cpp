#include <algorithm>
#include <cstddef>

#include "base/parallel.h"
#include "base/shape.h"
#include "kernels/conv/methods.h"
#include "kernels/conv/winograd_transforms.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/packing.h"

// Each task transforms blocks of its two operands into its scratch space, multiplies them plane by plane, and
// transforms the sums back. So nothing the size of an image or a filter is ever stored transformed.
namespace ontrain::kernels::conv {
namespace {

using gemm::kPanelWidth;
using gemm::Range;
using winograd::kPlanes;
using winograd::Planes;

// The largest block.
constexpr int64_t kRows = 64;
constexpr int64_t kColumns = winograd::kMostChannels;
constexpr int64_t kDepth = 64;
constexpr int64_t kUnit = 4;

// Planes lie an odd number of cache lines apart, so that the 16 values of a tile fall in different sets.
constexpr ptrdiff_t PlaneStride(int64_t floats) { return static_cast<ptrdiff_t>(RoundUp(floats, 16) | 16); }

static_assert(kColumns % kPanelWidth == 0 && kRows == kDepth);
static_assert(3 * sizeof(float) * kPlanes * PlaneStride(kRows * kColumns) <= kThreadScratchBytes);

// Sixteen products [m, k] [k, n], cut into tasks.
struct Products {
  Products(int64_t m, int64_t n, int64_t k, bool may_cut_depth)
      : m(m), n(n), k(k), cut{.rows = DivideRoundingUp(m, kRows), .columns = DivideRoundingUp(n, kColumns)} {
    while (tasks() < 16) {
      if (may_cut_depth && k >= 2 * cut.depth * kDepth) {
        cut.depth *= 2;
      } else if (tasks() < 8 && n >= 2 * cut.columns * kPanelWidth && n / cut.columns >= m / cut.rows) {
        cut.columns *= 2;
      } else if (tasks() < 8 && m >= 2 * cut.rows * gemm::kRowUnit) {
        cut.rows *= 2;
      } else {
        break;
      }
    }
  }

  [[nodiscard]] int64_t tasks() const { return cut.rows * cut.columns * cut.depth; }

  int64_t m;
  int64_t n;
  int64_t k;
  gemm::Cut cut;
};

struct Stages {
  // Whether the left operand is written with a row for each step of the depth.
  bool left_transposed;
  FunctionRef<void(Range rows, Range depth, const Planes&)> left;
  FunctionRef<void(Range depth, Range columns, const Planes&)> right;
  FunctionRef<void(Range rows, Range columns, int64_t depth_part, const Planes&)> finish;
};

void RunTask(const Products& products, const Stages& stages, int64_t task) {
  const gemm::Cut& cut = products.cut;
  const Range columns = gemm::EvenPart(products.n, kPanelWidth, cut.columns, task % cut.columns);
  const Range rows = gemm::EvenPart(products.m, kUnit, cut.rows, task / cut.columns % cut.rows);
  const int64_t depth_part = task / cut.columns / cut.rows;
  const Range depth = gemm::EvenPart(products.k, kUnit, cut.depth, depth_part);

  const auto width = static_cast<ptrdiff_t>(RoundUp(columns.size, kPanelWidth));
  const Planes sums = {reinterpret_cast<float*>(ThreadScratch()), PlaneStride(rows.size * width), width};
  const int64_t steps = DivideRoundingUp(depth.size, kDepth);
  for (int64_t step = 0; step < steps; ++step) {
    Range slab = gemm::EvenPart(depth.size, kUnit, steps, step);
    slab.begin += depth.begin;
    const auto stride = static_cast<ptrdiff_t>(gemm::PaddedStride(stages.left_transposed ? rows.size : slab.size));
    const Planes left = {sums.data + (kPlanes * sums.plane_stride),
                         PlaneStride(stride * (stages.left_transposed ? slab.size : rows.size)), stride};
    const Planes right = {left.data + (kPlanes * left.plane_stride), PlaneStride(slab.size * width), kPanelWidth,
                          static_cast<ptrdiff_t>(slab.size * kPanelWidth)};
    stages.left(rows, slab, left);
    stages.right(slab, columns, right);
    for (int plane = 0; plane < kPlanes; ++plane) {
      const gemm::Matrix block = {left.data + (plane * left.plane_stride), stride};
      float* sum = sums.data + (plane * sums.plane_stride);
      gemm::MultiplyBlock(stages.left_transposed ? block.Transposed() : block,
                          {right.data + (plane * right.plane_stride), right.panel_stride, kPanelWidth},
                          {sum, width, step == 0 ? nullptr : sum, width}, static_cast<int>(rows.size),
                          static_cast<int>(RoundUp(columns.size, kUnit)), static_cast<int>(slab.size));
    }
  }
  stages.finish(rows, columns, depth_part, sums);
}

void Multiply(const Products& products, const Stages& stages) {
  ParallelFor(products.tasks(), [&](int64_t task) { RunTask(products, stages, task); });
}

int64_t PassWorkspace(const Pass& /*pass*/) { return 0; }

void RunPass(const Pass& pass, const PassOperands& operands) {
  const ConvShape& shape = pass.shape;
  const auto left = [&](Range tiles, Range in, const Planes& planes) {
    winograd::TransformInputs(shape, operands.source, tiles, in, planes);
  };
  const auto right = [&](Range in, Range out, const Planes& planes) {
    winograd::TransformFilter(pass, operands.filter, in, out, planes);
  };
  const auto finish = [&](Range tiles, Range out, int64_t /*depth_part*/, const Planes& planes) {
    winograd::RestoreOutputs(shape, planes, tiles, out, operands);
  };
  Multiply({winograd::TileCount(shape), shape.out_channels, shape.in_channels, false}, {false, left, right, finish});
}

Products FilterGradientProducts(const ConvShape& shape) {
  return {shape.out_channels, shape.in_channels, winograd::TileCount(shape), true};
}

int64_t FilterGradientWorkspace(const ConvShape& shape) {
  const int64_t parts = FilterGradientProducts(shape).cut.depth;
  return parts == 1 ? 0 : parts * shape.out_channels * shape.in_channels * shape.taps();
}

void FilterGradient(const ConvShape& shape, const FilterGradientOperands& operands) {
  const Products products = FilterGradientProducts(shape);
  const int64_t parts = products.cut.depth;
  const int64_t row = shape.in_channels * shape.taps();
  const int64_t size = shape.out_channels * row;
  const auto left = [&](Range out, Range tiles, const Planes& planes) {
    winograd::TransformOutputGradients(shape, operands.dy, tiles, out, planes);
  };
  const auto right = [&](Range tiles, Range in, const Planes& planes) {
    winograd::TransformInputs(shape, operands.x, tiles, in, planes);
  };
  const auto finish = [&](Range out, Range in, int64_t part, const Planes& planes) {
    winograd::RestoreFilterGradient(shape, planes, out, in, parts == 1 && operands.adds,
                                    parts == 1 ? operands.gradient : operands.workspace + (part * size));
  };
  Multiply(products, {true, left, right, finish});
  if (parts == 1) return;
  const gemm::Target target = {operands.gradient, row, operands.adds ? operands.gradient : nullptr, row};
  gemm::ForEachRange(shape.out_channels, static_cast<double>(row * parts) / 2, [&](Range rows) {
    gemm::FinishBlock({operands.workspace + (rows.begin * row), row}, parts, size, target.From(rows.begin, 0),
                      rows.size, static_cast<int>(row));
  });
}

}  // namespace

const Method kWinograd = {PassWorkspace, RunPass, FilterGradientWorkspace, FilterGradient};

// With fewer channels or tiles, the transforms cost what the products save.
bool SuitsWinograd(const ConvShape& shape) {
  constexpr int64_t kLeast = 16;
  const auto suits = [](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.input >= 2 && axis.output >= 2;
  };
  const ConvAxis& first = shape.axes[0];
  const bool flat = first.input == 1 && first.output == 1 && first.kernel == 1 && first.padding == 0;
  return flat && suits(shape.axes[1]) && suits(shape.axes[2]) && shape.groups == 1 &&
         std::min({shape.in_channels, shape.out_channels, winograd::TileCount(shape)}) >= kLeast;
}

}  // namespace ontrain::kernels::conv
