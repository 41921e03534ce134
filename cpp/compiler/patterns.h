#pragma once

#include <optional>

#include "graph/graph.h"

// The patterns that Recognize tries. Each gives the fused value, or null.
namespace ontrain {

// GELU in both forms, and SiLU.
Value MatchActivation(Value value);
// Layer and RMS normalisation, and then a scale or a bias after one.
Value MatchNorm(Value value);
// log(sigmoid(x)) and log(1 - sigmoid(x)), which as they are written become infinite where the sigmoid rounds to 0
// or 1.
Value MatchLogSigmoid(Value value);
// The product of values with a softmax over scaled and masked products, where that is worth fusing.
Value MatchAttention(Value value);

struct Operands {
  Value first;
  Value second;
};

// The operands, from before any broadcast, if `function` computes the value. A sole operand is both.
std::optional<Operands> OperandsOf(Value value, Function function);
// The number that is added to the other operand, and that operand.
struct Shifted {
  Value value;
  double amount = 0;
};
std::optional<Shifted> AsShifted(Value value);

}  // namespace ontrain
