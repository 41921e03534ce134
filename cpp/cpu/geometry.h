#pragma once

#include "base/shape.h"
#include "graph/plan.h"
#include "kernels/work.h"

// Views, in the terms that kernels take.
namespace ontrain::cpu {

// Around the axes [begin, end).
inline kernels::AxisSplit SplitOf(const View& view, int begin, int end) {
  const auto product = [&](int from, int to) { return static_cast<int>(Product(view.shape, from, to)); };
  return {product(0, begin), product(begin, end), product(end, view.rank())};
}

inline kernels::Rows RowsOf(const View& view) {
  const kernels::AxisSplit split = SplitOf(view, view.rank() - 1, view.rank());
  return {split.outer, split.length};
}

}  // namespace ontrain::cpu
