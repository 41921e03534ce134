#include "kernels/softmax.h"

#include "checks.h"

namespace ontrain::kernels {
namespace {

TEST(Softmax, MatchesPlainLoopsInPlace) {
  for (const Rows rows : {Rows{3, 1}, {900, 10}, {100, 64}, {3, 5003}}) {
    const Floats x = Uniform(rows.count * rows.width, 1, 95, 105);
    const Floats dy = Uniform(x.size(), 2);
    const Floats weights = Uniform(rows.count, 3, 0, 2);
    std::vector<int64_t> labels;
    for (int row = 0; row < rows.count; ++row) labels.push_back(row * 7 % rows.width);
    const auto results = OnAnyThreads([&] {
      Floats y = x, log_y = x, dx = dy, gradient = x, losses(rows.count);
      Softmax(rows, y.data(), y.data());
      LogSoftmax(rows, log_y.data(), log_y.data());
      SoftmaxGradient(rows, dx.data(), y.data(), dx.data());
      CrossEntropy(rows, gradient.data(), labels.data(), weights.data(), gradient.data(), losses.data());
      return std::vector{y, log_y, dx, gradient, losses};
    });
    std::vector<Doubles> expected(results.size());
    for (int row = 0; row < rows.count; ++row) {
      const int first = row * rows.width;
      double sum = 0;
      double weighted = 0;
      for (int i = first; i < first + rows.width; ++i) {
        sum += std::exp(double{x[i]});
        weighted += dy[i] * std::exp(double{x[i]});
      }
      for (int i = first; i < first + rows.width; ++i) {
        const double probability = std::exp(double{x[i]}) / sum;
        expected[0].push_back(probability);
        expected[1].push_back(std::log(probability));
        expected[2].push_back(probability * (dy[i] - (weighted / sum)));
        expected[3].push_back(weights[row] * (probability - (i == first + labels[row] ? 1 : 0)));
      }
      expected[4].push_back(-weights[row] * expected[1][first + labels[row]]);
    }
    for (size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(Close(results[i], expected[i], 4e-7)) << "result " << i;
  }
}

TEST(Softmax, HandlesMasksAndNan) {
  const Floats x = {-kInf, -kInf, -kInf, 2, -3.4e38F, -kInf, 1, kNan, 1, -3.4e38F, -3.4e38F, -kInf};
  Floats y(x.size());
  Softmax({4, 3}, x.data(), y.data());
  EXPECT_TRUE(Close(y, Floats{0, 0, 0, 1, 0, 0, kNan, kNan, kNan, 0.5, 0.5, 0}, 0));
  y.resize(6);
  LogSoftmax({2, 3}, x.data(), y.data());
  EXPECT_EQ(y, (Floats{-kInf, -kInf, -kInf, 0, -3.4e38F, -kInf}));
}

TEST(CrossEntropy, IgnoresRowsWithoutWeightAndKeepsFarLossesFinite) {
  Floats logits = {kNan, kInf, 0, 1000};
  const std::vector<int64_t> labels = {0, 0};
  const Floats weights = {0, 2};
  Floats losses(2, 9);
  CrossEntropy({2, 2}, logits.data(), labels.data(), weights.data(), logits.data(), losses.data());
  EXPECT_EQ(logits, (Floats{0, 0, -2, 2}));
  EXPECT_EQ(losses, (Floats{0, 2000}));
}

}  // namespace
}  // namespace ontrain::kernels
