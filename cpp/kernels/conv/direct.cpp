#include <algorithm>
#include <cstddef>

#include "base/shape.h"
#include "kernels/conv/methods.h"
#include "kernels/conv/patches.h"
#include "kernels/gemm/driver.h"
#include "kernels/simd.h"

namespace ontrain::kernels::conv {
namespace {

using gemm::kPanelWidth;
using gemm::Matrix;
using gemm::Range;
using gemm::Target;
using simd::Float4;
using simd::kLanes;

constexpr double kPatchCost = 0.6;

// A pass is patches [pixels, taps * in] times the filter [taps * in, out]. The filter is packed once for all tasks.
struct PassLayout {
  explicit PassLayout(const Pass& pass)
      : problem{.batch = pass.shape.groups,
                .m = pass.shape.output_pixels(),
                .n = pass.shape.out_channels,
                .k = pass.shape.taps() * pass.shape.in_channels,
                .left_cost = kPatchCost,
                .right_cost = 0.2},
        width(std::min<int64_t>(kPanelWidth, RoundUp(problem.n, kLanes))),
        panels(DivideRoundingUp(problem.n, kPanelWidth)),
        packed_floats(problem.batch * panels * problem.k * width),
        staged_floats(pass.fills_result() ? 0 : problem.m * problem.batch * problem.n) {}

  gemm::Problem problem;
  // Of a packed panel, and their number in a group.
  int64_t width;
  int64_t panels;
  int64_t packed_floats;
  // A pass that fills only some pixels computes them side by side first.
  int64_t staged_floats;
};

// Packs one panel, whose first column is at `filter`. A few channels at a time stay in the cache for all their taps.
void PackFilterPanel(const Pass& pass, const float* filter, int64_t columns, int64_t width, float* panel) {
  constexpr int64_t kChannelsAtOnce = 32;
  const int64_t channels = pass.shape.in_channels;
  const auto in_stride = static_cast<ptrdiff_t>(pass.in_stride);
  for (int64_t first = 0; first < channels; first += kChannelsAtOnce) {
    const auto count = static_cast<int>(std::min(kChannelsAtOnce, channels - first));
    for (int64_t tap = 0; tap < pass.shape.taps(); ++tap) {
      const float* weights = filter + (pass.taps.Index(TapAt(pass.shape, tap)) + (first * pass.in_stride));
      for (int64_t column = 0; column < columns; column += kLanes) {
        const float* lanes[kLanes];
        for (int i = 0; i < kLanes; ++i) lanes[i] = weights + (std::min(column + i, columns - 1) * pass.out_stride);
        float* target = panel + ((((tap * channels) + first) * width) + column);
        for (ptrdiff_t i = 0, at = 0; i < count; ++i, at += in_stride) {
          simd::Store(target + (i * static_cast<ptrdiff_t>(width)),
                      Float4{lanes[0][at], lanes[1][at], lanes[2][at], lanes[3][at]});
        }
      }
    }
  }
}

void PackFilter(const Pass& pass, const PassLayout& layout, const float* filter, float* packed) {
  const int64_t group_stride = pass.shape.in_channels * pass.shape.out_channels * pass.taps.grid_size();
  const int64_t panel_floats = layout.problem.k * layout.width;
  gemm::ForEachRange(pass.shape.groups * layout.panels, static_cast<double>(panel_floats), [&](Range panels) {
    for (int64_t panel = panels.begin; panel < panels.end(); ++panel) {
      const int64_t column = panel % layout.panels * kPanelWidth;
      PackFilterPanel(pass, filter + ((panel / layout.panels * group_stride) + (column * pass.out_stride)),
                      std::min<int64_t>(kPanelWidth, layout.problem.n - column), layout.width,
                      packed + (panel * panel_floats));
    }
  });
}

// Moves staged pixels to their places in the result, or zeroes those if nothing is staged.
void PlacePixels(const Pass& pass, const float* staged, float* result) {
  const int64_t channels = pass.shape.groups * pass.shape.out_channels;
  const int64_t width = pass.shape.axes[2].output;
  gemm::ForEachRange(pass.shape.output_pixels() / width, static_cast<double>(width * channels) / 2, [&](Range rows) {
    PixelCursor cursor(pass.shape, rows.begin * width);
    for (int64_t row = rows.begin; row < rows.end(); ++row, cursor.Advance(width)) {
      const int64_t pixel = (cursor.image() * pass.pixels.grid_size()) + pass.pixels.Index(cursor.point());
      const Target target = {result + (pixel * channels), pass.pixels.step[2] * channels};
      const Matrix source = {staged == nullptr ? nullptr : staged + (row * width * channels), channels};
      gemm::FinishBlock(source, staged == nullptr ? 0 : 1, 0, target, width, static_cast<int>(channels));
    }
  });
}

int64_t PassWorkspace(const Pass& pass) {
  const PassLayout layout(pass);
  return layout.packed_floats + layout.staged_floats + gemm::WorkspaceFloats(layout.problem);
}

void RunPass(const Pass& pass, const PassOperands& operands) {
  const PassLayout layout(pass);
  const gemm::Problem& problem = layout.problem;
  if (problem.k == 0 && !pass.fills_result()) {
    PlacePixels(pass, nullptr, operands.result);
    return;
  }
  float* packed = operands.workspace;
  float* staged = packed + layout.packed_floats;
  PackFilter(pass, layout, operands.filter, packed);
  const auto left = [&](int64_t group, Range rows, Range depth, float* scratch) {
    return CopyPatches(pass.shape, operands.source, group, rows, depth, scratch);
  };
  const auto right = [&](int64_t group, Range depth, Range columns, float* /*scratch*/) {
    const int64_t panel = (group * layout.panels) + (columns.begin / kPanelWidth);
    return gemm::Panels{packed + (((panel * problem.k) + depth.begin) * layout.width), problem.k * layout.width,
                        layout.width};
  };
  const auto target = [&](int64_t group) {
    float* pixels = pass.fills_result() ? operands.result : staged;
    return Target{pixels, problem.batch * problem.n, operands.bias, 0, operands.clamp}.From(0, group * problem.n);
  };
  gemm::Multiply(problem, {left, right, target}, staged + layout.staged_floats);
  if (!pass.fills_result()) PlacePixels(pass, staged, operands.result);
}

// The filter's gradient is dy' [out, pixels] times patches [pixels, taps * in], with each row then put in ONNX's order.
gemm::Problem FilterGradientProblem(const ConvShape& shape) {
  return {.batch = shape.groups,
          .m = shape.out_channels,
          .n = shape.taps() * shape.in_channels,
          .k = shape.output_pixels(),
          .left_cost = 0.8,
          .right_cost = kPatchCost + 0.4};
}

int64_t FilterGradientWorkspace(const ConvShape& shape) {
  const gemm::Problem problem = FilterGradientProblem(shape);
  return (problem.batch * problem.m * problem.n) + gemm::WorkspaceFloats(problem);
}

void FilterGradient(const ConvShape& shape, const FilterGradientOperands& operands) {
  const gemm::Problem problem = FilterGradientProblem(shape);
  const int64_t outputs = problem.batch * problem.m;
  float* staged = operands.workspace;
  const auto left = [&](int64_t group, Range rows, Range depth, float* scratch) {
    const Matrix block = Matrix{operands.dy, 1, outputs}.From((group * problem.m) + rows.begin, depth.begin);
    return gemm::StridedLeft(problem, block, rows, depth, scratch);
  };
  const auto right = [&](int64_t group, Range depth, Range columns, float* scratch) {
    const Matrix patches = CopyPatches(shape, operands.x, group, depth, columns, scratch);
    return gemm::StridedRight(problem, patches, depth, columns, scratch + gemm::kSourceScratch);
  };
  const auto target = [&](int64_t group) { return Target{staged + (group * problem.m * problem.n), problem.n}; };
  gemm::Multiply(problem, {left, right, target}, staged + (outputs * problem.n));

  const auto taps = static_cast<ptrdiff_t>(shape.taps());
  const auto channels = static_cast<ptrdiff_t>(shape.in_channels);
  gemm::ForEachRange(outputs, static_cast<double>(problem.n), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end(); ++row) {
      for (ptrdiff_t tap = 0; tap < taps; ++tap) {
        const float* from = staged + (row * problem.n) + (tap * channels);
        float* to = operands.gradient + (row * problem.n) + tap;
        for (ptrdiff_t i = 0; i < channels; ++i) to[i * taps] = operands.adds ? to[i * taps] + from[i] : from[i];
      }
    }
  });
}

}  // namespace

const Method kDirect = {PassWorkspace, RunPass, FilterGradientWorkspace, FilterGradient};

}  // namespace ontrain::kernels::conv
