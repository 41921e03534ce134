#include "kernels/gemm/driver.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "base/shape.h"
#include "kernels/gemm/packing.h"

namespace ontrain::kernels::gemm {
namespace {

// A panel stays in the first-level cache, and a block of each operand in the second.
struct Blocking {
  int64_t depth;
  int64_t columns;
};
constexpr Blocking kCached = {.depth = 256, .columns = 240};
constexpr Blocking kStreamed = {.depth = 8, .columns = 3072};
constexpr int64_t kBlockRows = 96;
constexpr int64_t kDepthUnit = 8;

static_assert((kCached.depth + kSourceMargin) * (kCached.columns + kSourceMargin) <= kSourceScratch);
static_assert(3 * kSourceScratch * sizeof(float) <= kThreadScratchBytes);
static_assert(kCached.columns % kPanelWidth == 0 && kStreamed.columns % kPanelWidth == 0);

Blocking BlockingOf(const Problem& problem) { return problem.streams ? kStreamed : kCached; }

// Multiplies the blocks of one task, adding each step of the depth to what the steps before it left in the target.
void MultiplyPart(const Problem& problem, const Operands& operands, int64_t item, Range rows, Range columns,
                  Range depth, const Target& target) {
  auto* scratch = reinterpret_cast<float*>(ThreadScratch());
  const int64_t steps = DivideRoundingUp(depth.size, BlockingOf(problem).depth);
  for (int64_t step = 0; step < steps; ++step) {
    Range slab = EvenPart(depth.size, kDepthUnit, steps, step);
    slab.begin += depth.begin;
    Target sum = target;
    if (step > 0) {
      sum.addend = sum.data;
      sum.addend_stride = sum.stride;
    }
    if (step + 1 < steps) sum.clamp = {};
    const Panels right = operands.right(item, slab, columns, scratch + kSourceScratch);
    for (int64_t row = rows.begin; row < rows.end(); row += kBlockRows) {
      const Range block = {row, std::min(kBlockRows, rows.end() - row)};
      MultiplyBlock(operands.left(item, block, slab, scratch), right, sum.From(row, columns.begin),
                    static_cast<int>(block.size), static_cast<int>(columns.size), static_cast<int>(slab.size));
    }
  }
}

// Adds up the `parts` partial sums of each product, of which there may be none.
void FinishParts(const Problem& problem, const Operands& operands, int64_t parts, const float* partials) {
  const int64_t m = problem.m;
  const int64_t n = problem.n;
  ForEachRange(problem.batch * m, static_cast<double>(n * (parts + 1)) / 2, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end(); ++row) {
      const float* first = parts == 0 ? nullptr : partials + (row * n);
      FinishBlock({first, n}, parts, problem.batch * m * n, operands.target(row / m).From(row % m, 0), 1,
                  static_cast<int>(n));
    }
  });
}

}  // namespace

// Halves whichever extent adds the least work, until there are tasks enough. Cutting the rows fetches the right
// operand again, cutting the columns the left one, and cutting the depth leaves partial sums to add.
Cut CutOf(const Problem& problem) {
  constexpr double kMultiplyAddsPerCycle = 6;
  constexpr double kPartialSumCost = 1.5;
  constexpr int64_t kLeastDepth = 64;
  const auto batch = static_cast<double>(problem.batch);
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  const double left = batch * m * k * problem.left_cost;
  const double right = batch * k * n * problem.right_cost;
  const double cycles = (batch * m * (n + 3) * (k + 4) / kMultiplyAddsPerCycle) + left + right;

  Cut cut = {.columns = DivideRoundingUp(problem.n, BlockingOf(problem).columns), .parallel = cycles > 2 * kTaskCycles};
  struct Extent {
    int64_t* parts;
    int64_t most;
    double cost;
  };
  // Short runs would slow a stream down.
  const int64_t least_columns = problem.streams ? 512 : kPanelWidth;
  const std::array<Extent, 3> extents = {{{&cut.rows, problem.m / kRowUnit, right},
                                          {&cut.columns, DivideRoundingUp(problem.n, least_columns), left},
                                          {&cut.depth, problem.k / kLeastDepth, batch * m * n * kPartialSumCost}}};
  while (true) {
    const Extent* best = nullptr;
    double added = 0;
    for (const Extent& extent : extents) {
      // The first cut of the depth brings two partial sums and a pass over them.
      const bool first_sums = extent.parts == &cut.depth && cut.depth == 1;
      const double cost =
          first_sums ? (2 * extent.cost) + kTaskCycles : extent.cost * static_cast<double>(*extent.parts);
      if (2 * *extent.parts > extent.most || (best != nullptr && cost >= added)) continue;
      best = &extent;
      added = cost;
    }
    // Eight tasks are a must; more even out the threads' finishing times, which is worth less and less.
    const auto tasks = static_cast<double>(problem.batch * cut.rows * cut.columns * cut.depth);
    const bool worthwhile = tasks < 8 || (tasks < 64 && added < cycles / (4 * tasks));
    if (best == nullptr || !worthwhile || cycles < 2 * tasks * kTaskCycles) return cut;
    *best->parts *= 2;
  }
}

int64_t WorkspaceFloats(const Problem& problem) {
  const int64_t parts = CutOf(problem).depth;
  return parts == 1 ? 0 : parts * problem.batch * problem.m * problem.n;
}

void Multiply(const Problem& problem, const Operands& operands, float* workspace) {
  if (problem.k == 0) {
    FinishParts(problem, operands, 0, nullptr);
    return;
  }
  const Cut cut = CutOf(problem);
  const auto run = [&](int64_t task) {
    const Range columns = EvenPart(problem.n, kPanelWidth, cut.columns, task % cut.columns);
    task /= cut.columns;
    const Range rows = EvenPart(problem.m, kRowUnit, cut.rows, task % cut.rows);
    task /= cut.rows;
    const int64_t item = task % problem.batch;
    const Range depth = EvenPart(problem.k, kDepthUnit, cut.depth, task / problem.batch);
    const Target target =
        cut.depth == 1 ? operands.target(item) : Target{workspace + (task * problem.m * problem.n), problem.n};
    MultiplyPart(problem, operands, item, rows, columns, depth, target);
  };
  const int64_t tasks = problem.batch * cut.rows * cut.columns * cut.depth;
  ParallelRanges(tasks, cut.parallel ? DivideRoundingUp(tasks, 256) : tasks, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) run(task);
  });
  if (cut.depth > 1) FinishParts(problem, operands, cut.depth, workspace);
}

void ForEachRange(int64_t count, double cycles_each, FunctionRef<void(Range)> task) {
  if (count == 0) return;
  const double worthwhile = std::clamp(static_cast<double>(count) * cycles_each / kTaskCycles, 1.0, 64.0);
  const int64_t parts = std::min(count, static_cast<int64_t>(worthwhile));
  ParallelFor(parts, [&](int64_t part) { task(EvenPart(count, 1, parts, part)); });
}

Matrix StridedLeft(const Problem& problem, const Matrix& block, Range rows, Range depth, float* scratch) {
  // Tiles take any strides, but from a transposed operand they use little of each cache line that they touch.
  const bool transposed = block.row_stride == 1 && block.column_stride >= std::max<int64_t>(rows.size, 16);
  if (!transposed || problem.n <= kPanelWidth) return block;
  const int64_t stride = PaddedStride(depth.size);
  TransposeBlock(block.Transposed(), depth.size, rows.size, scratch, stride);
  return {scratch, stride};
}

Panels StridedRight(const Problem& problem, const Matrix& block, Range depth, Range columns, float* scratch) {
  // For a few rows, packing would be much of the work, and a narrow block stays in the cache as it is.
  const bool is_compact = block.column_stride == 1 && block.row_stride < kCached.columns && columns.size % 4 == 0;
  if (problem.streams || (problem.m <= 32 && is_compact)) return {block.data, kPanelWidth, block.row_stride};
  return PackPanels(block, static_cast<int>(depth.size), static_cast<int>(columns.size), scratch);
}

}  // namespace ontrain::kernels::gemm
