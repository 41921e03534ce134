#include "compiler/recognize.h"

#include <gmock/gmock.h>

#include <numbers>

#include "harness.h"

namespace ontrain {
namespace {

using Values = std::vector<Value>;
// Applies Recognize, or nothing, where lowering would.
using Hook = Value (*)(Value);
using Decomposition = std::function<Value(const Values&, Hook)>;

// Gives the recognised program, having compared its result and gradients with the decomposition's.
Harness CompareWithDecomposition(const std::vector<Shape>& shapes, const Decomposition& body) {
  Harness plain(shapes, [&](const Values& p) { return body(p, [](Value x) { return x; }); });
  Harness fused(shapes, [&](const Values& p) { return Recognize(body(p, Recognize)); });
  EXPECT_THAT(fused.Run().ToFloats(), testing::Pointwise(testing::FloatNear(1e-5F), plain.Run().ToFloats()));
  for (size_t i = 0; i < shapes.size(); ++i) {
    EXPECT_THAT(fused.gradients[i].ToFloats(),
                testing::Pointwise(testing::FloatNear(1e-4F), plain.gradients[i].ToFloats()));
  }
  return fused;
}

int64_t CountFused(Function function, const std::function<Value(Value)>& activation) {
  return CompareWithDecomposition({{2, 3, 4}},
                                  [&](const Values& p, Hook) { return activation(ChannelsFirst(p[0] * 3)); })
      .Count(function);
}

Value Erf(Value x) { return Apply(Function::kErf, {x}); }

TEST(Recognize, GeluInAnyOrder) {
  constexpr double kRoot = std::numbers::sqrt2;
  EXPECT_EQ(CountFused(Function::kGelu, [](Value x) { return x * (Erf(x / kRoot) + 1) * 0.5; }), 1);
  EXPECT_EQ(CountFused(Function::kGelu, [](Value x) { return (0.5 * x) * (1 + Erf(x * (1 / kRoot))); }), 1);
  EXPECT_EQ(CountFused(Function::kGelu, [](Value x) { return x * (0.5 * (1 + Erf(x / kRoot))); }), 1);
  EXPECT_EQ(CountFused(Function::kGelu, [](Value x) { return x * (Erf(x / 1.41) + 1) * 0.5; }), 0);
}

TEST(Recognize, GeluWithTanh) {
  constexpr double kSlope = 0.7978845608;
  EXPECT_EQ(CountFused(Function::kGeluTanh,
                       [](Value x) { return 0.5 * x * (1 + Tanh(kSlope * (x + (0.044715 * (x * x * x))))); }),
            1);
  EXPECT_EQ(CountFused(Function::kGeluTanh,
                       [](Value x) { return 0.5 * x * (1 + Tanh(x * kSlope * (1 + (0.044715 * x * x)))); }),
            1);
}

TEST(Recognize, Silu) {
  EXPECT_EQ(CountFused(Function::kSilu, [](Value x) { return x * Sigmoid(x); }), 1);
  EXPECT_EQ(CountFused(Function::kSilu, [](Value x) { return x * Sigmoid(x * 1.702); }), 0);
}

Harness CompareLayerNorm(int64_t axis) {
  return CompareWithDecomposition({{2, 5, 5}, {5}, {5}}, [=](const Values& p, Hook hook) {
    const Value centered = p[0] - Mean(p[0], {axis}, true);
    const Value normed = hook(centered / Sqrt(Mean(centered * centered, {axis}, true) + 1e-3));
    return hook(normed * p[1]) + p[2];
  });
}

TEST(Recognize, LayerNormWithItsScaleAndBias) {
  EXPECT_EQ(CompareLayerNorm(-1).plan().backward_begin, 1);
  EXPECT_EQ(CompareLayerNorm(1).Count(Op::kLayerNorm), 0);
}

TEST(Recognize, RmsNorm) {
  const Harness fused = CompareWithDecomposition({{3, 8}, {8}}, [](const Values& p, Hook hook) {
    return p[1] * hook(p[0] * (1 / Sqrt(Mean(p[0] * p[0], {-1}, true) + 1e-6)));
  });
  EXPECT_EQ(fused.plan().backward_begin, 1);
}

}  // namespace
}  // namespace ontrain
