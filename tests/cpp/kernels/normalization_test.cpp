#include <algorithm>

#include "checks.h"
#include "kernels/batch_norm.h"
#include "kernels/layer_norm.h"

namespace ontrain::kernels {
namespace {

constexpr float kEpsilon = 1e-5F;
constexpr Rows kShapes[] = {{1, 5}, {2500, 3}, {600, 32}, {37, 531}};

struct Problem {
  Problem(Rows rows, float center)
      : rows(rows),
        x(Uniform(rows.count * rows.width, 1, center - 2, center + 2)),
        dy(Uniform(x.size(), 2)),
        scale(Uniform(rows.width, 3, -2, 2)),
        bias(Uniform(rows.width, 4)) {}

  Rows rows;
  Floats x, dy, scale, bias;
};

// y, mean, variance, dx, dscale and dbias, with statistics for each row or for each column.
std::vector<Doubles> Expected(const Problem& problem, bool by_row, bool centered, Bounds bounds) {
  const auto& [rows, x, dy, scale, bias] = problem;
  const size_t groups = by_row ? rows.count : rows.width;
  const double share = 1.0 / (by_row ? rows.width : rows.count);
  const auto group = [&](size_t i) { return by_row ? i / problem.rows.width : i % problem.rows.width; };
  Doubles y(x.size()), dx(x.size()), normalized(x.size()), dscale(rows.width), dbias(rows.width);
  Doubles mean(groups), variance(groups), shift(groups), slope(groups);
  for (size_t i = 0; i < x.size() && centered; ++i) mean[group(i)] += x[i] * share;
  for (size_t i = 0; i < x.size(); ++i) variance[group(i)] += std::pow(x[i] - mean[group(i)], 2) * share;
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t column = i % rows.width;
    normalized[i] = (x[i] - mean[group(i)]) / std::sqrt(variance[group(i)] + kEpsilon);
    y[i] = std::clamp<double>((normalized[i] * scale[column]) + bias[column], bounds.low, bounds.high);
    const double gradient = y[i] > bounds.low && y[i] < bounds.high ? dy[i] : 0;
    dscale[column] += gradient * normalized[i];
    dbias[column] += gradient;
    dx[i] = gradient * scale[column];
    shift[group(i)] += centered ? dx[i] * share : 0;
    slope[group(i)] += dx[i] * normalized[i] * share;
  }
  for (size_t i = 0; i < x.size(); ++i) {
    dx[i] = (dx[i] - shift[group(i)] - (normalized[i] * slope[group(i)])) / std::sqrt(variance[group(i)] + kEpsilon);
  }
  return {y, mean, variance, dx, dscale, dbias};
}

std::vector<Floats> RunLayerNorm(const Problem& p, bool centered) {
  const LayerNorm norm = {p.rows, centered};
  Floats y(p.x.size()), mean(p.rows.count), inverse(p.rows.count), dx = p.dy, dscale(p.rows.width, 9), dbias = dscale;
  std::vector<std::byte> workspace(norm.BackwardWorkspaceBytes(), std::byte{0xff});
  norm.Forward(p.x.data(), p.scale.data(), p.bias.data(), kEpsilon, y.data(), mean.data(), inverse.data());
  norm.Backward(dx.data(), p.x.data(), p.scale.data(), mean.data(), inverse.data(), dx.data(), dscale.data(),
                dbias.data(), workspace.data());
  for (float& value : inverse) value = (1 / (value * value)) - kEpsilon;
  return {y, mean, inverse, dx, dscale, dbias};
}

std::vector<Floats> RunBatchNorm(const Problem& p, Bounds bounds) {
  const BatchNorm norm = {p.rows, kEpsilon, bounds};
  Floats y(p.x.size()), dx = p.dy, mean(p.rows.width, 9), variance = mean, dscale = mean, dbias = mean;
  std::vector<std::byte> workspace(norm.WorkspaceBytes(), std::byte{0xff});
  norm.Forward(p.x.data(), p.scale.data(), p.bias.data(), y.data(), mean.data(), variance.data(), workspace.data());
  norm.Backward(dx.data(), p.x.data(), p.scale.data(), p.bias.data(), mean.data(), variance.data(), dx.data(),
                dscale.data(), dbias.data(), workspace.data());
  return {y, mean, variance, dx, dscale, dbias};
}

void ExpectAllClose(const std::vector<Floats>& actual, const std::vector<Doubles>& expected) {
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i], 1e-5)) << "result " << i;
}

TEST(LayerNorm, MatchesPlainLoops) {
  for (const Rows rows : kShapes) {
    for (const bool centered : {true, false}) {
      const Problem problem({rows.count, rows.width + 6}, 0.5);
      ExpectAllClose(OnAnyThreads([&] { return RunLayerNorm(problem, centered); }),
                     Expected(problem, true, centered, {}));
    }
  }
}

TEST(BatchNorm, MatchesPlainLoops) {
  for (const Rows rows : kShapes) {
    for (const Bounds bounds : {Bounds{}, Bounds{0, 1.5}}) {
      const Problem problem(rows, 0.5);
      ExpectAllClose(OnAnyThreads([&] { return RunBatchNorm(problem, bounds); }),
                     Expected(problem, false, true, bounds));
    }
  }
}

TEST(Normalization, VariancesSurviveALargeMean) {
  const Problem problem({600, 64}, 1e4);
  EXPECT_TRUE(Close(RunLayerNorm(problem, true)[2], Expected(problem, true, true, {})[2], 1e-5));
  EXPECT_TRUE(Close(RunBatchNorm(problem, {})[2], Expected(problem, false, true, {})[2], 1e-6));
}

TEST(Normalization, NoRowsGiveZeroGradients) {
  const Problem problem({0, 5}, 0);
  EXPECT_EQ(RunLayerNorm(problem, true)[4], Floats(5));
  EXPECT_EQ(RunBatchNorm(problem, {})[4], Floats(5));
}

TEST(BatchNorm, DoesNotClampNanAway) {
  Problem problem({4, 1}, 0);
  problem.x[2] = kNan;
  EXPECT_TRUE(Close(RunBatchNorm(problem, {0, 6})[0], Floats(4, kNan), 0));
}

}  // namespace
}  // namespace ontrain::kernels
