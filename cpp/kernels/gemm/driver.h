#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "kernels/gemm/matrix.h"
#include "kernels/gemm/tile.h"

// The blocked, threaded loop behind every matrix product and convolution.
namespace ontrain::kernels::gemm {

// `batch` products [m, k] [k, n].
struct Problem {
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // Roughly the cycles that fetching one element of each operand takes. They steer how the work is cut.
  double left_cost = 0;
  double right_cost = 0;
  // The right operand is read in place by so few rows that memory sets the pace, so it is read in long runs.
  bool streams = false;
};

// The left source gets this many floats of scratch space, and the right one twice as many, to stage what it packs.
// That holds a block, or the transpose of one that does not stream, with kSourceMargin added to each row.
inline constexpr int64_t kSourceScratch = int64_t{84} * 1024;
inline constexpr int64_t kSourceMargin = 36;

// Each source gives one block of its operand, in place or in `scratch`. Columns begin at a panel.
struct Operands {
  FunctionRef<Matrix(int64_t item, Range rows, Range depth, float* scratch)> left;
  FunctionRef<Panels(int64_t item, Range depth, Range columns, float* scratch)> right;
  FunctionRef<Target(int64_t item)> target;
};

// Roughly the cycles below which a task is not worth handing to another thread.
inline constexpr double kTaskCycles = 16'000;

// Into how many parts each extent is cut. It depends on the problem alone, never on the threads or the processor.
struct Cut {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool parallel = false;
};

Cut CutOf(const Problem& problem);

// Room for the partial sums of a problem whose depth is cut.
int64_t WorkspaceFloats(const Problem& problem);
void Multiply(const Problem& problem, const Operands& operands, float* workspace);

// Runs `task` on ranges of [0, count) that are each worth a thread's while.
void ForEachRange(int64_t count, double cycles_each, FunctionRef<void(Range)> task);

// Sources for an operand that lies in memory with any strides. `block` is the part asked for.
Matrix StridedLeft(const Problem& problem, const Matrix& block, Range rows, Range depth, float* scratch);
Panels StridedRight(const Problem& problem, const Matrix& block, Range depth, Range columns, float* scratch);

}  // namespace ontrain::kernels::gemm
