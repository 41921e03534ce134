#include "kernels/optimizer.h"

#include "checks.h"

namespace ontrain::kernels {
namespace {

constexpr int kSize = 40003;
constexpr int kSteps = 3;
constexpr double kRate = 0.01;
constexpr double kDecay = 0.3;
constexpr double kEpsilon = 0.01;

// The formulas as PyTorch's and ONNX Runtime's documents give them.
double AdamByTheBook(AdamRule rule, double w, double gradient) {
  double m = 0;
  double v = 0;
  for (int step = 1; step <= kSteps; ++step) {
    const double g = (gradient / step) + (rule == AdamRule::kCoupledDecay ? kDecay * w : 0);
    m = (0.9 * m) + (0.1 * g);
    v = (0.999 * v) + (0.001 * g * g);
    const double c1 = 1 - std::pow(0.9, step);
    const double c2 = 1 - std::pow(0.999, step);
    if (rule == AdamRule::kDecoupledDecay) w -= kRate * kDecay * w;
    if (rule == AdamRule::kLateDecay) {
      w -= kRate * std::sqrt(c2) / c1 * m / (std::sqrt(v) + kEpsilon);
      w -= kRate * kDecay * w;
    } else {
      w -= kRate * m / (c1 * (std::sqrt(v / c2) + kEpsilon));
    }
  }
  return w;
}

TEST(Adam, FollowsEachRule) {
  const Floats start = Uniform(kSize, 1);
  const Floats gradient = Uniform(kSize, 2);
  const auto results = OnAnyThreads([&] {
    std::vector<Floats> weights(3, start), first(3, Floats(kSize)), second = first;
    for (int step = 1; step <= kSteps; ++step) {
      std::vector<AdamUpdate> updates;
      for (int i = 0; i < 3; ++i) {
        updates.push_back({weights[i].data(), gradient.data(), first[i].data(), second[i].data(), kSize,
                           static_cast<AdamRule>(i), kRate, 0.9, 0.999, kEpsilon, kDecay, step});
      }
      ApplyAdam(updates, 1.0F / static_cast<float>(step));
    }
    return weights;
  });
  for (int rule = 0; rule < 3; ++rule) {
    Doubles expected;
    for (int i = 0; i < kSize; ++i)
      expected.push_back(AdamByTheBook(static_cast<AdamRule>(rule), start[i], gradient[i]));
    EXPECT_TRUE(Close(results[rule], expected, 3e-7)) << "rule " << rule;
  }
}

TEST(Adam, MomentsFadeToZeroWithoutBecomingSubnormal) {
  float weight = 1;
  float first = 1e-36F;
  float second = 1e-36F;
  const AdamUpdate update = {&weight, nullptr, &first, &second, 1, AdamRule::kDecoupledDecay, kRate, 0.5, 0.5};
  for (int step = 0; step < 10; ++step) {
    ApplyAdam({&update, 1}, 1);
    EXPECT_NE(std::fpclassify(first), FP_SUBNORMAL);
    EXPECT_NE(std::fpclassify(second), FP_SUBNORMAL);
  }
  EXPECT_EQ(first + second, 0);
}

TEST(Sgd, FollowsPyTorch) {
  const Floats start = Uniform(kSize, 1);
  const Floats gradient = Uniform(kSize, 2);
  for (const auto& [momentum, nesterov] : {std::pair{0.0, false}, {0.9, false}, {0.9, true}}) {
    const auto results = OnAnyThreads([&] {
      Floats weights = start;
      Floats velocity(kSize);
      const SgdUpdate update = {weights.data(), gradient.data(), momentum == 0 ? nullptr : velocity.data(),
                                kSize,          kRate,           momentum,
                                kDecay,         nesterov};
      for (int step = 0; step < kSteps; ++step) ApplySgd({&update, 1}, 0.5);
      return std::vector<Floats>{weights};
    });
    Doubles expected(start.begin(), start.end());
    for (int i = 0; i < kSize; ++i) {
      double velocity = 0;
      for (int step = 0; step < kSteps; ++step) {
        const double g = (gradient[i] * 0.5) + (kDecay * expected[i]);
        velocity = (momentum * velocity) + g;
        expected[i] -= kRate * (nesterov ? g + (momentum * velocity) : velocity);
      }
    }
    EXPECT_TRUE(Close(results[0], expected, 2e-7));
  }
}

TEST(SumOfSquares, IsFiniteExactlyWhenEveryElementIs) {
  Floats large = Uniform(kSize, 1);
  const Floats small = {3, 4};
  const std::span<const float> tensors[] = {large, {}, small};
  double expected = 25;
  for (const double value : large) expected += value * value;
  const auto results = OnAnyThreads([&] { return std::vector<Floats>{{static_cast<float>(SumOfSquares(tensors))}}; });
  EXPECT_TRUE(Close(results[0], Doubles{expected}, 1e-7));
  large[700] = 3e38F;
  EXPECT_NEAR(SumOfSquares(tensors) / 9e76, 1, 1e-6);
  for (const float bad : {kNan, -kInf}) {
    large[20000] = bad;
    EXPECT_FALSE(std::isfinite(SumOfSquares(tensors)));
  }
}

}  // namespace
}  // namespace ontrain::kernels
