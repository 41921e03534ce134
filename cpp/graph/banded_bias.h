#pragma once

#include <optional>

#include "graph/graph.h"

namespace ontrain {

// An attention's bias in memory that is linear in the length: see Op::kAttention.
struct BandedBias {
  static constexpr int kCuts = 2;
  static constexpr int kRows = 1 << kCuts;

  // [B or 1, H or 1, kRows, T].
  Value rows;
  // int64 [B or 1, H or 1, S, kCuts]. Null, with just one row, if all queries have the same bias.
  Value cuts;
  // Null, or rows of the same shape that say where the bias replaces the product.
  Value replaced{};

  // int64 [B or 1, H or 1, S, T]: the row that each score takes its bias from.
  [[nodiscard]] Value Choices() const;
  // [B or 1, H or 1, S, T].
  [[nodiscard]] Value Whole() const;
};

// Succeeds for a bias [B or 1, H or 1, S, T] that depends on the query only by comparing it with the key's position, in
// at most kCuts ways: for causal and sliding masks with any padding, however the model spells them.
// `replaced` is null, or has the bias's shape and shares its comparisons.
std::optional<BandedBias> AsBanded(Value bias, Value replaced = {});

}  // namespace ontrain
