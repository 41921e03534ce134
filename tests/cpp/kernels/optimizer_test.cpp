#include "kernels/optimizer.h"

#include "checks.h"

namespace ontrain::kernels {
namespace {

constexpr int kSize = 40003;
constexpr int kSteps = 3;
constexpr double kRate = 0.01;
constexpr double kDecay = 0.3;

TEST(Adam, FollowsItsFormula) {
  const AdamCoefficients c = {0.9F, 0.1F, 0.99F, 0.01F, /*kept=*/0.98F, kRate, /*epsilon=*/0.01F, kDecay};
  const Floats start = Uniform(kSize, 1);
  const Floats gradient = Uniform(kSize, 2);
  const auto results = OnAnyThreads([&] {
    Floats weights = start;
    Floats first(kSize);
    Floats second(kSize);
    const AdamUpdate update = {weights.data(), gradient.data(), first.data(), second.data(), kSize, c};
    for (int step = 0; step < kSteps; ++step) ApplyAdam({&update, 1}, 0.5);
    return std::vector<Floats>{weights};
  });
  Doubles expected(start.begin(), start.end());
  for (int i = 0; i < kSize; ++i) {
    double m = 0;
    double v = 0;
    for (int step = 0; step < kSteps; ++step) {
      const double g = (gradient[i] * 0.5) + (c.penalty * expected[i]);
      m = (c.beta1 * m) + (c.gain1 * g);
      v = (c.beta2 * v) + (c.gain2 * g * g);
      expected[i] = (c.kept * expected[i]) - (c.rate * m / (std::sqrt(v) + c.epsilon));
    }
  }
  EXPECT_TRUE(Close(results[0], expected, 3e-7));
}

TEST(Adam, MomentsFadeToZeroWithoutBecomingSubnormal) {
  float weight = 1;
  float first = 1e-36F;
  float second = 1e-36F;
  const float gradient = 0;
  const AdamUpdate update = {&weight, &gradient, &first, &second, 1, {.beta1 = 0.5, .beta2 = 0.5, .epsilon = 1}};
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
      const SgdCoefficients c = {kRate, static_cast<float>(momentum), kDecay};
      float* moment = momentum == 0 ? nullptr : velocity.data();
      const SgdUpdate update = {weights.data(), gradient.data(), moment, kSize, c, nesterov};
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
