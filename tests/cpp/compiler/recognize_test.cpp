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

// Of the queries, the keys and values with half as many heads, and a bias.
int64_t CountAttentions(const std::function<Value(Value products, Value bias)>& to_probabilities,
                        int64_t length = 256) {
  const auto body = [&](const Values& p, Hook) {
    const auto repeated = [&](Value x) {
      return Reshape(BroadcastTo(Unsqueeze(x, 2), {1, 2, 2, length, 3}), p[0].shape());
    };
    return MatMul(to_probabilities(MatMul(p[0], SwapAxes(repeated(p[1]), 2, 3) * 0.5), p[3]), repeated(p[2]));
  };
  const Shape grouped = {1, 2, length, 3};
  const Harness fused = CompareWithDecomposition({{1, 4, length, 3}, grouped, grouped, {4, 1, length}}, body);
  for (const Instruction& each : fused.plan().instructions) {
    if (each.op == Op::kAttention) EXPECT_EQ(each.inputs[1].shape, grouped);
  }
  return fused.Count(Op::kAttention);
}

Value IsCausal(Value scores) {
  const Value positions = Arange(scores.graph(), scores.dim(-1));
  return LessEqual(positions, Unsqueeze(positions, 1));
}

TEST(Recognize, AttentionWithItsScalesAndMasks) {
  EXPECT_EQ(CountAttentions([](Value s, Value) { return Softmax(s, -1); }), 1);
  EXPECT_EQ(CountAttentions([](Value s, Value bias) { return Softmax((bias + (s / 3)) * 2, -1); }), 1);
  EXPECT_EQ(CountAttentions(
                [](Value s, Value bias) { return Softmax(Select(IsCausal(s), s + bias, FullLike(s, -3e38)), -1); }),
            1);
  EXPECT_EQ(CountAttentions([](Value s, Value bias) {
              const Value p =
                  Softmax(Reshape(Select(Not(IsCausal(s)), FullLike(s, -3e38), s) + bias, {4, 256, 256}), -1);
              return Reshape(Select(Not(Equal(p, p)), FullLike(p, 0), p), s.shape());
            }),
            1);
}

// The first queries see only padding, so they spread themselves over filled scores, which pass no gradient back.
TEST(Recognize, AttentionWhoseFilledScoresCount) {
  for (const double fill : {-3e38, -1e9, -1.0}) {
    SCOPED_TRACE(fill);
    const auto is_real = [](Value s) { return Less(s.graph().Int(40), Arange(s.graph(), s.dim(-1))); };
    const auto filled = [&](Value kept, Value s) { return Select(kept, s, FullLike(s, fill)); };
    EXPECT_EQ(CountAttentions([&](Value s, Value) { return Softmax(filled(And(IsCausal(s), is_real(s)), s), -1); }), 1);
    EXPECT_EQ(CountAttentions([&](Value s, Value bias) { return Softmax(filled(is_real(s), s + bias) / 2, -1); }), 1);
    // As in GPT-2, which fills the future and adds its padding. Only the padding passes a gradient back.
    EXPECT_EQ(CountAttentions([&](Value s, Value) {
                const Value padding = Select(is_real(s), s.graph().Float(0), s.graph().Float(static_cast<float>(fill)));
                return Softmax(filled(IsCausal(s), s) + padding, -1);
              }),
              1);
  }
}

// As in BLOOM, whose slopes meet the scores while the batch and the heads share an axis.
TEST(Recognize, AttentionWhoseScoresAreRegroupedBetweenTwoBiases) {
  EXPECT_EQ(CountAttentions([](Value s, Value bias) {
              const Value sloped = Reshape(Reshape(s, {4, 256, 256}) + bias, s.shape());
              return Softmax(Select(IsCausal(s), sloped, FullLike(s, -1e9)), -1);
            }),
            1);
}

TEST(Recognize, LeavesWhatIsShortOrNoAttention) {
  EXPECT_EQ(CountAttentions([](Value s, Value) { return Softmax(s, -1); }, 64), 0);
  EXPECT_EQ(CountAttentions([](Value s, Value) { return Softmax(s, -2); }), 0);
  EXPECT_EQ(CountAttentions([](Value s, Value) { return Softmax(Tanh(s), -1); }), 0);
}

}  // namespace
}  // namespace ontrain
