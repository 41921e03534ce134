#include "kernels/elementwise.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "checks.h"

namespace ontrain::kernels {
namespace {

using enum DataType;
using enum Function;

// One step over contiguous operands.
template <typename Result, typename T>
std::vector<Result> Apply(Function function, DataType from, DataType to, std::vector<std::vector<T>> operands) {
  const auto count = static_cast<int>(operands.size());
  std::vector<Result> result(operands[0].size());
  const Formula formula = {{{function, to, {0, count > 1 ? 1 : -1, -1}, {0, 6}}}, {count}};
  std::vector<std::byte*> tensors;
  for (auto& operand : operands) tensors.push_back(Bytes(operand));
  tensors.push_back(Bytes(result));
  const std::vector<Elementwise::Operand> inputs(count, {from, {1}});
  Elementwise(formula, {static_cast<int64_t>(result.size())}, inputs).Run(tensors);
  return result;
}

Floats Apply(Function function, std::vector<Floats> operands) {
  return Apply<float>(function, kFloat32, kFloat32, std::move(operands));
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double NormalMass(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double Silu(double x) { return x * Logistic(x); }
double Gelu(double x) { return x * NormalMass(x); }
double GeluTanh(double x) { return x * Logistic(2 * std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))); }

struct Accuracy {
  Function function;
  double (*exact)(double);
  float low, high;
  // In units of 2^-23 of the result, each one or two ulp.
  double error;
};

TEST(Functions, AreAccurateToAFewUlp) {
  const Accuracy cases[] = {
      {kExp, std::exp, -87.3F, 88.72F, 1.5},
      {kLog, std::log, 0, 3e38F, 1.5},
      {kLog, std::log, 0, 2, 1.5},
      {kTanh, std::tanh, -10, 10, 2},
      {kErf, std::erf, -5, 5, 2},
      {kSigmoid, Logistic, -87, 30, 2.5},
      {kSoftplus, [](double x) { return std::log1p(std::exp(x)); }, -87, 100, 2.5},
      {kSilu, Silu, -87, 100, 3},
      {kGelu, Gelu, -2, 20, 6},
      {kGeluTanh, GeluTanh, -2, 20, 6},
      // Rounding x alone moves the far tails by x^2 ulp or more.
      {kGelu, Gelu, -12, -2, 40},
      {kGeluTanh, GeluTanh, -9, -2, 120},
      {kSqrt, std::sqrt, 0, 100, 1},
      {kSin, std::sin, -100, 100, 1},
      {kCos, std::cos, -100, 100, 1},
      {kTan, std::tan, -100, 100, 1},
      {kAtan, std::atan, -100, 100, 1},
  };
  for (const Accuracy& test : cases) {
    Floats x = Uniform(20001, 1, test.low, test.high);
    // Small arguments too.
    for (size_t i = 0; i < 4000 && test.low <= 0 && test.high > 0; ++i)
      x[i] = std::ldexp(x[i], -static_cast<int>(i % 60));
    const Floats y = Apply(test.function, {x});
    double worst = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double error = std::abs((y[i] / test.exact(x[i])) - 1) * 0x1p23;
      if (!(error <= worst)) worst = std::isnan(error) ? kInf : error;
    }
    EXPECT_LE(worst, test.error) << "function " << static_cast<int>(test.function) << " from " << test.low;
  }
}

TEST(Functions, GiveTheirLimitsAndPropagateNan) {
  const Floats x = {-kInf, -3e38F, -1e4F, 0, 1e4F, 3e38F, kInf, kNan};
  const Floats rectified = {0, 0, 0, 0, 1e4F, 3e38F, kInf, kNan};
  EXPECT_TRUE(Close(Apply(kExp, {x}), Floats{0, 0, 0, 1, kInf, kInf, kInf, kNan}, 0));
  EXPECT_TRUE(Close(Apply(kExp, {{-88, -100, 88.73F}}), Floats{0, 0, kInf}, 0));
  EXPECT_TRUE(Close(Apply(kSigmoid, {x}), Floats{0, 0, 0, 0.5, 1, 1, 1, kNan}, 0));
  for (const Function function : {kTanh, kErf, kSign}) {
    EXPECT_TRUE(Close(Apply(function, {x}), Floats{-1, -1, -1, 0, 1, 1, 1, kNan}, 0));
  }
  for (const Function function : {kSilu, kGelu, kGeluTanh}) EXPECT_TRUE(Close(Apply(function, {x}), rectified, 0));
  for (const Function function : {kSiluGradient, kGeluGradient, kGeluTanhGradient}) {
    EXPECT_TRUE(Close(Apply(function, {Floats(8, 2), x}), Floats{0, 0, 0, 1, 2, 2, 2, kNan}, 2e-7));
  }
  EXPECT_TRUE(Close(Apply(kSoftplus, {x}), Doubles{0, 0, 0, std::numbers::ln2, 1e4, 3e38, kInf, kNan}, 1e-7));
  EXPECT_TRUE(Close(Apply(kLog, {{-kInf, -1, -0.0F, 0, 0x1p-140F, 1, kInf, kNan}}),
                    Doubles{kNan, kNan, -kInf, -kInf, -140 * std::numbers::ln2, 0, kInf, kNan}, 1e-7));
  EXPECT_TRUE(Close(Apply(kClamp, {x}), Floats{0, 0, 0, 0, 6, 6, 6, kNan}, 0));
  EXPECT_TRUE(Close(Apply(kClampGradient, {Floats(4, 2), {0, 3, 6, kNan}}), Floats{0, 2, 0, 2}, 0));
  EXPECT_TRUE(Close(Apply(kMaximum, {{kNan, 1, 1}, {1, kNan, 2}}), Floats{kNan, kNan, 2}, 0));
  EXPECT_TRUE(Close(Apply(kMinimum, {{kNan, 1, 1}, {1, kNan, 2}}), Floats{kNan, kNan, 1}, 0));
}

TEST(Functions, GradientsMatchFiniteDifferences) {
  const Floats x = Uniform(1001, 2, -8, 8);
  const Floats dy = Uniform(x.size(), 3);
  for (const auto& [function, exact] :
       {std::pair{kSiluGradient, &Silu}, {kGeluGradient, &Gelu}, {kGeluTanhGradient, &GeluTanh}}) {
    Doubles expected;
    for (size_t i = 0; i < x.size(); ++i) expected.push_back(dy[i] * (exact(x[i] + 1e-5) - exact(x[i] - 1e-5)) / 2e-5);
    EXPECT_TRUE(Close(Apply(function, {dy, x}), expected, 3e-7));
  }
}

TEST(Functions, RoundDivideAndCompareFloats) {
  const Floats x = {-2.5, -0.5, 1.5, 2.5, 2.75};
  EXPECT_EQ(Apply(kRound, {x}), (Floats{-2, 0, 2, 2, 3}));
  EXPECT_EQ(Apply(kFloor, {x}), (Floats{-3, -1, 1, 2, 2}));
  EXPECT_EQ(Apply(kCeil, {x}), (Floats{-2, 0, 2, 3, 3}));
  EXPECT_EQ(Apply(kRemainder, {x, Floats(5, 2)}), (Floats{-0.5, -0.5, 1.5, 0.5, 0.75}));
  EXPECT_EQ(Apply(kPower, {{-3, 2, 4, 0, 5}, {2, -1, 0.5, 0, 2}}), (Floats{9, 0.5, 2, 1, 25}));
  const std::vector<Floats> pairs = {{1, 2, 3, kNan, 0}, {2, 2, 2, kNan, -0.0F}};
  EXPECT_EQ(Apply<uint8_t>(kLess, kFloat32, kBool, pairs), (std::vector<uint8_t>{1, 0, 0, 0, 0}));
  EXPECT_EQ(Apply<uint8_t>(kLessEqual, kFloat32, kBool, pairs), (std::vector<uint8_t>{1, 1, 0, 0, 1}));
  EXPECT_EQ(Apply<uint8_t>(kEqual, kFloat32, kBool, pairs), (std::vector<uint8_t>{0, 1, 0, 0, 1}));
}

TEST(Functions, IntegersWrapTruncateAndNeverTrap) {
  using Ints = std::vector<int64_t>;
  const auto apply = [](Function function, const Ints& a, const Ints& b) {
    return Apply<int64_t, int64_t>(function, kInt64, kInt64, {a, b});
  };
  EXPECT_EQ(apply(kDivide, {-7, 7, INT64_MIN}, {2, 0, -1}), (Ints{-3, 0, INT64_MIN}));
  EXPECT_EQ(apply(kRemainder, {-7, 7, INT64_MIN}, {2, 0, -1}), (Ints{-1, 0, 0}));
  EXPECT_EQ(apply(kPower, {3, 2, -1, 2}, {39, -1, -3, INT64_MAX}), (Ints{4052555153018976267, 0, -1, 0}));
  EXPECT_EQ(apply(kAdd, {INT64_MAX}, {1}), Ints{INT64_MIN});
  EXPECT_EQ((Apply<int8_t, int8_t>(kMultiply, kInt8, kInt8, {{100, -3}, {2, 5}})), (std::vector<int8_t>{-56, -15}));
  EXPECT_EQ((Apply<int64_t, float>(kCast, kFloat32, kInt64, {{-1.9F, kNan, kInf}})), (Ints{-1, 0, INT64_MAX}));
  EXPECT_EQ((Apply<uint8_t, float>(kCast, kFloat32, kBool, {{0.5, 0, kNan}})), (std::vector<uint8_t>{1, 0, 1}));
  EXPECT_EQ((Apply<uint8_t, int32_t>(kCast, kInt32, kBool, {{256, 0}})), (std::vector<uint8_t>{1, 0}));
  EXPECT_EQ((Apply<float, uint8_t>(kCast, kBool, kFloat32, {{1, 0, 0, 1, 1}})), (Floats{1, 0, 0, 1, 1}));
  EXPECT_EQ((Apply<float, int8_t>(kCast, kInt8, kFloat32, {{-128, 5}})), (Floats{-128, 5}));
}

int64_t OffsetOf(int64_t index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) offset += index % shape[axis] * strides[axis];
  return offset;
}

struct Layout {
  Shape shape, strides;
};

const Layout kLayouts[] = {
    {{}, {}},
    {{30001}, {0}},
    {{30001}, {-1}},
    {{9001, 3}, {0, 1}},
    {{70, 384}, {0, 1}},
    {{9, 3001}, {0, 1}},
    {{9, 3001}, {1, 0}},
    {{9, 3001}, {3005, 1}},
    {{131, 203}, {1, 131}},
    {{5, 5001}, {1, 5}},
    {{3, 50, 3, 64}, {9600, 64, 3200, 1}},
    {{3, 33, 35, 7}, {8085, 1, 33, 1155}},
    {{2, 12, 30, 30}, {30, 0, 0, 1}},
};
// Room for any of them on either side of the middle.
constexpr int kReach = 31000;

TEST(Elementwise, ReadsAnyLayoutAndWritesOverItsInputs) {
  // sum = a + b goes over a, which a later step still reads.
  const Formula formula = {{{kAdd, kFloat32, {0, 1, -1}},
                            {kLess, kBool, {0, 1, -1}},
                            {kMultiply, kFloat32, {2, 0, -1}},
                            {kSelect, kFloat32, {3, 4, 1}}},
                           {2, 5}};
  Floats b = Uniform(2 * kReach, 4);
  for (const auto& [shape, strides] : kLayouts) {
    const Floats a = Uniform(ElementCount(shape), 5);
    const std::vector<Elementwise::Operand> inputs = {{kFloat32, ContiguousStrides(shape)}, {kFloat32, strides}};
    const std::vector<Floats> results = OnAnyThreads([&] {
      Floats sum = a;
      Floats chosen(a.size());
      const std::vector<std::byte*> tensors = {Bytes(sum), Bytes(b) + (kReach * sizeof(float)), Bytes(sum),
                                               Bytes(chosen)};
      Elementwise(formula, shape, inputs).Run(tensors);
      return std::vector{sum, chosen};
    });
    std::vector<Floats> expected(2);
    for (size_t i = 0; i < a.size(); ++i) {
      const float other = b[kReach + OffsetOf(i, shape, strides)];
      expected[0].push_back(a[i] + other);
      expected[1].push_back(a[i] < other ? (a[i] + other) * a[i] : other);
    }
    EXPECT_TRUE(results == expected) << testing::PrintToString(strides);
  }
}

TEST(StridedCopy, CopiesAndAddsBetweenLayouts) {
  Floats source = Uniform(2 * kReach, 6);
  for (const auto& [shape, strides] : kLayouts) {
    const Shape reversed(shape.rbegin(), shape.rend());
    const Shape reversed_strides = ContiguousStrides(reversed);
    for (const Shape& target : {ContiguousStrides(shape), Shape(reversed_strides.rbegin(), reversed_strides.rend())}) {
      Floats expected(ElementCount(shape));
      for (size_t i = 0; i < expected.size(); ++i) {
        expected[OffsetOf(i, shape, target)] = 2 * source[kReach + OffsetOf(i, shape, strides)];
      }
      const StridedCopy copy = StridedCopy::InBestOrder(kFloat32, shape, strides, target);
      const std::vector<Floats> results = OnAnyThreads([&] {
        Floats result(expected.size(), kNan);
        for (const bool add : {false, true}) copy.Run(Bytes(source) + (kReach * sizeof(float)), Bytes(result), add);
        return std::vector<Floats>{result};
      });
      EXPECT_TRUE(results[0] == expected) << testing::PrintToString(strides);
    }
  }
}

TEST(RandomMask, DropsTheGivenShare) {
  std::vector<uint8_t> mask(100'000);
  RandomMask(7, 0.25, mask.data(), static_cast<int64_t>(mask.size()));
  // Four standard deviations.
  EXPECT_NEAR(std::accumulate(mask.begin(), mask.end(), 0), 75'000, 548);
  std::vector<uint8_t> other(mask.size());
  RandomMask(8, 0.25, other.data(), static_cast<int64_t>(mask.size()));
  EXPECT_NE(mask, other);
}

}  // namespace
}  // namespace ontrain::kernels
