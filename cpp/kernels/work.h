#pragma once

#include <algorithm>
#include <cstdint>

#include "base/function_ref.h"
#include "base/parallel.h"
#include "base/shape.h"

namespace ontrain::kernels {

// How many of `items` make one task, when each costs about as much as copying `cost` floats. Small loops stay in one
// piece, which does not wake the pool; large ones have enough pieces to balance many threads.
constexpr int64_t Grain(int64_t items, int64_t cost) {
  constexpr int64_t kLeastCost = 8192;
  constexpr int64_t kMostPieces = 64;
  return std::max(DivideRoundingUp(kLeastCost, std::max<int64_t>(cost, 1)), DivideRoundingUp(items, kMostPieces));
}

// Runs task(begin, end) over [0, items) on the pool. A tensor's elements, and so `items`, fit an int.
inline void ParallelItems(int64_t items, int64_t cost, FunctionRef<void(int, int)> task) {
  ParallelRanges(items, Grain(items, cost),
                 [&](int64_t begin, int64_t end) { task(static_cast<int>(begin), static_cast<int>(end)); });
}

// A contiguous tensor, seen around one axis or one run of axes.
struct AxisSplit {
  int outer = 1;
  int length = 1;
  int inner = 1;
};

// A contiguous tensor, seen as rows along its last axis.
struct Rows {
  int count = 0;
  int width = 0;
};

}  // namespace ontrain::kernels
