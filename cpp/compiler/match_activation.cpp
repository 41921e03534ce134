// Exporters write an activation's products and sums in any order, so these compare polynomials rather than trees.

#include <array>
#include <cmath>
#include <numbers>

#include "compiler/patterns.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// Coefficients by the power of x, and then by the power of the gate.
constexpr size_t kPowers = 4;
using Polynomial = std::array<std::array<double, 2>, kPowers>;

// How deep an exported activation nests. It bounds the recursion.
constexpr int kDeepest = 5;

Polynomial Term(double coefficient, size_t x_power, size_t gate_power = 0) {
  Polynomial term{};
  term[x_power][gate_power] = coefficient;
  return term;
}

Polynomial Plus(Polynomial a, const Polynomial& b) {
  for (size_t i = 0; i < 2 * kPowers; ++i) a[i / 2][i % 2] += b[i / 2][i % 2];
  return a;
}

std::optional<Polynomial> Times(const Polynomial& a, const Polynomial& b) {
  Polynomial product{};
  for (size_t i = 0; i < 2 * kPowers; ++i) {
    for (size_t j = 0; j < 2 * kPowers; ++j) {
      const double coefficient = a[i / 2][i % 2] * b[j / 2][j % 2];
      if (coefficient == 0) continue;
      const size_t x_power = (i / 2) + (j / 2);
      const size_t gate_power = (i % 2) + (j % 2);
      if (x_power >= kPowers || gate_power > 1) return std::nullopt;
      product[x_power][gate_power] += coefficient;
    }
  }
  return product;
}

// NOLINTNEXTLINE(misc-no-recursion): at most kDeepest levels.
std::optional<Polynomial> Expand(Value value, Value x, Value gate, int depth = 0) {
  if (value == x) return Term(1, 1);
  if (value == gate) return Term(1, 0, 1);
  if (const std::optional<double> number = UniformValue(value)) return Term(*number, 0);
  const std::optional<Function> function = FunctionOf(value);
  const bool arithmetic =
      function == Function::kAdd || function == Function::kMultiply || function == Function::kDivide;
  if (!arithmetic || depth == kDeepest) return std::nullopt;
  const std::optional<Polynomial> first = Expand(value.node().inputs[0], x, gate, depth + 1);
  if (!first) return std::nullopt;
  if (function == Function::kDivide) {
    const std::optional<double> divisor = UniformValue(value.node().inputs[1]);
    return divisor && *divisor != 0 ? Times(*first, Term(1 / *divisor, 0)) : std::nullopt;
  }
  const std::optional<Polynomial> second = Expand(value.node().inputs[1], x, gate, depth + 1);
  if (!second) return std::nullopt;
  return function == Function::kAdd ? Plus(*first, *second) : Times(*first, *second);
}

// Equal but for the rounding of constants to float32.
bool IsAbout(const std::optional<Polynomial>& found, const Polynomial& expected) {
  for (size_t i = 0; found && i < 2 * kPowers; ++i) {
    const double wanted = expected[i / 2][i % 2];
    const bool close = std::abs((*found)[i / 2][i % 2] - wanted) <= 1e-6 * std::abs(wanted);
    if (!close) return false;
  }
  return found.has_value();
}

// `fused`(x) = outer(x, gate), where gate = `gate`(argument(x)).
struct Activation {
  Function fused;
  Function gate;
  Polynomial argument;
  Polynomial outer;
};

const std::array<Activation, 3>& Activations() {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static const Polynomial kGeluOuter = Plus(Term(0.5, 1), Term(0.5, 1, 1));
  static const std::array<Activation, 3> kActivations = {{
      {Function::kGelu, Function::kErf, Term(1 / std::numbers::sqrt2, 1), kGeluOuter},
      {Function::kGeluTanh, Function::kTanh, Plus(Term(kSlope, 1), Term(kSlope * 0.044715, 3)), kGeluOuter},
      {Function::kSilu, Function::kSigmoid, Term(1, 1), Term(1, 1, 1)},
  }};
  return kActivations;
}

// The values that sums and products up to three deep are made of. Both x and the gate are among them.
std::vector<Value> Ingredients(Value value) {
  std::vector<Value> found = {value};
  size_t begin = 0;
  for (int depth = 0; depth < 3; ++depth) {
    for (const size_t end = found.size(); begin < end; ++begin) {
      const std::optional<Function> function = FunctionOf(found[begin]);
      if (function != Function::kAdd && function != Function::kMultiply && function != Function::kDivide) continue;
      const std::vector<Value>& operands = found[begin].node().inputs;
      found.insert(found.end(), operands.begin(), operands.end());
    }
  }
  return found;
}

}  // namespace

Value MatchActivation(Value value) {
  const std::vector<Value> ingredients = Ingredients(value);
  for (const Value gate : ingredients) {
    for (const Activation& activation : Activations()) {
      if (FunctionOf(gate) != activation.gate) continue;
      for (const Value x : ingredients) {
        if (IsAbout(Expand(value, x, gate), activation.outer) &&
            IsAbout(Expand(gate.node().inputs[0], x, Value()), activation.argument)) {
          return Apply(activation.fused, {x});
        }
      }
    }
  }
  return {};
}

}  // namespace ontrain
