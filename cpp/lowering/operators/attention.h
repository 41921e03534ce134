#pragma once

#include <cstdint>
#include <optional>

#include "graph/graph.h"

// The parts that all the attention operators share. B is the batch, H the heads, S the queries and T the keys.
namespace ontrain::lowering {

// [B, S, H * D] to [B, H, S, D] and back.
Value SplitHeads(Value x, int64_t heads);
Value MergeHeads(Value x);

// Turns pairs among the leading 2 * R features of x [..., D] by angles that broadcast to [..., R].
Value Rotate(Value x, Value cosines, Value sines, bool interleaved);
// Turns x [B, H, S, D] by the rows of two tables [positions, R] that `positions` [B or 1, S] names.
Value RotateByPosition(Value x, Value cosines, Value sines, Value positions, bool interleaved);

struct Attention {
  struct Result {
    // [B, H, S, Dv].
    Value output;
    // [B, H, S, T]: the scaled products, then capped, then with the bias, then as probabilities.
    Value stages[4];
  };

  // Each takes what broadcasts to [B, H, S, T].
  void AddBias(Value addend);
  void AllowOnly(Value allowed);
  // Lets each query see only keys at most this far before and after its own position, which broadcasts to
  // [B, 1, S, 1]. A negative distance is no limit.
  void LimitDistance(Value positions, int64_t before, int64_t after);
  // [S, 1]: first, first + 1, ...
  [[nodiscard]] Value QueryPositions(Value first) const;
  // [T].
  [[nodiscard]] Value KeyPositions() const;

  [[nodiscard]] Result Run() const;

  // [B, H, S, D], and [B, G, T, D] and [B, G, T, Dv] for a G that divides H.
  Value queries;
  Value keys;
  Value values;
  // The default is 1 / sqrt(D).
  std::optional<float> scale = std::nullopt;
  float softcap = 0;
  Value bias = {};
  // [H]: the score of one more key for each head, whose value is zero.
  Value sinks = {};
};

}  // namespace ontrain::lowering
