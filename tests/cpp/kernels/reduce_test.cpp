#include "kernels/reduce.h"

#include <algorithm>

#include "checks.h"
#include "kernels/indexing.h"

namespace ontrain::kernels {
namespace {

using enum DataType;

template <typename T>
std::vector<T> Reduced(Reducer reducer, DataType type, AxisSplit shape, std::vector<T> x) {
  std::vector<T> y(static_cast<size_t>(shape.outer) * shape.inner, 7);
  std::vector<std::byte> workspace(ReduceWorkspaceBytes(type, shape));
  Reduce(reducer, type, shape, Bytes(x), Bytes(y), workspace.data());
  return y;
}

TEST(Reduce, MatchesPlainLoops) {
  for (const AxisSplit shape : {AxisSplit{700, 37, 1}, {2, 20001, 1}, {1, 17001, 3}, {3, 131, 70}, {2, 9, 1030}}) {
    const Floats x = Uniform(shape.outer * shape.length * shape.inner, 1, 0.99F, 1.01F);
    const auto results = OnAnyThreads([&] {
      std::vector<Floats> all;
      for (int reducer = 0; reducer < 4; ++reducer)
        all.push_back(Reduced(static_cast<Reducer>(reducer), kFloat32, shape, x));
      return all;
    });
    const size_t lanes = results[0].size();
    Doubles sums(lanes, 0), products(lanes, 1), maxima(lanes, -kInf), minima(lanes, kInf);
    for (size_t i = 0; i < x.size(); ++i) {
      const size_t lane = (i / shape.inner / shape.length * shape.inner) + (i % shape.inner);
      sums[lane] += x[i];
      products[lane] *= x[i];
      maxima[lane] = std::max<double>(maxima[lane], x[i]);
      minima[lane] = std::min<double>(minima[lane], x[i]);
    }
    EXPECT_TRUE(Close(results[0], sums, 4e-7));
    EXPECT_TRUE(Close(results[1], products, 2e-5));
    EXPECT_TRUE(Close(results[2], maxima, 0));
    EXPECT_TRUE(Close(results[3], minima, 0));
  }
}

TEST(Reduce, LongSumsDoNotDrift) {
  constexpr int kCount = 1 << 21;
  const Floats x(kCount, 0.1F);
  EXPECT_TRUE(Close(Reduced(Reducer::kSum, kFloat32, {1, kCount, 1}, x), Doubles{kCount * double{0.1F}}, 2e-6));
  EXPECT_TRUE(Close(Reduced(Reducer::kSum, kFloat32, {1, kCount / 2, 2}, x), Doubles(2, kCount * double{0.05F}), 2e-6));
}

TEST(Reduce, HandlesNanEmptyAxesAndIntegers) {
  const Floats x = {1, kNan, 3, 4, 5, 6};
  EXPECT_TRUE(Close(Reduced(Reducer::kMax, kFloat32, {2, 3, 1}, x), Floats{kNan, 6}, 0));
  EXPECT_TRUE(Close(Reduced(Reducer::kMin, kFloat32, {1, 3, 2}, x), Floats{1, kNan}, 0));
  EXPECT_EQ(Reduced<float>(Reducer::kMax, kFloat32, {1, 0, 2}, {}), (Floats{-kInf, -kInf}));
  EXPECT_EQ(Reduced<float>(Reducer::kProduct, kFloat32, {1, 0, 1}, {}), Floats{1});
  EXPECT_EQ(Reduced<int32_t>(Reducer::kMin, kInt32, {1, 0, 1}, {}), std::vector{INT32_MAX});
  EXPECT_EQ(Reduced<int64_t>(Reducer::kSum, kInt64, {1, 2, 2}, {1, 2, 3, -9}), (std::vector<int64_t>{4, -7}));
  EXPECT_EQ(Reduced<uint8_t>(Reducer::kMin, kBool, {2, 2, 1}, {1, 1, 1, 0}), (std::vector<uint8_t>{1, 0}));
  EXPECT_EQ(Reduced<uint8_t>(Reducer::kMin, kBool, {1, 0, 1}, {}), std::vector<uint8_t>{1});
}

TEST(CumulativeSum, RunsAlongTheAxis) {
  Floats x = {1, 2, 3, 4, 5, 6, 7, 8};
  Floats y(x.size());
  CumulativeSum(kFloat32, {2, 2, 2}, Bytes(x), Bytes(y));
  EXPECT_EQ(y, (Floats{1, 2, 4, 6, 5, 6, 12, 14}));
  std::vector<int32_t> integers = {1, -2, 3};
  std::vector<int32_t> sums(3);
  CumulativeSum(kInt32, {1, 3, 1}, Bytes(integers), Bytes(sums));
  EXPECT_EQ(sums, (std::vector{1, -1, 2}));
}

TEST(TopPositions, PrefersEarlierTiesAndRanksNanLargest) {
  Floats x = {0, 5, kNan, -0.0F, 5, -2, kInf};
  std::vector<int64_t> positions(4);
  TopPositions(kFloat32, {1, 7}, 4, true, Bytes(x), positions.data());
  EXPECT_EQ(positions, (std::vector<int64_t>{2, 6, 1, 4}));
  TopPositions(kFloat32, {1, 7}, 4, false, Bytes(x), positions.data());
  EXPECT_EQ(positions, (std::vector<int64_t>{5, 0, 3, 1}));
}

TEST(Indexing, GathersAndScattersRepeatedIndices) {
  for (const AxisSplit table : {AxisSplit{1, 9, 203}, {70, 9, 1}, {5, 9, 40}}) {
    std::vector<int64_t> indices;
    for (const float value : Uniform(150, 2, -9, 9)) indices.push_back(static_cast<int64_t>(value));
    Floats x = Uniform(table.outer * table.length * table.inner, 3);
    Floats gathered;
    Floats scattered(x.size());
    for (int outer = 0; outer < table.outer; ++outer) {
      for (const int64_t index : indices) {
        for (int inner = 0; inner < table.inner; ++inner) {
          const size_t at = (((outer * 9) + ((index + 9) % 9)) * table.inner) + inner;
          gathered.push_back(x[at]);
          scattered[at] += x[at];
        }
      }
    }
    const auto results = OnAnyThreads([&] {
      std::vector<Floats> both = {Floats(gathered.size()), Floats(x.size())};
      Gather(kFloat32, table, indices, Bytes(x), Bytes(both[0]));
      Scatter(ScatterMode::kAdd, kFloat32, table, indices, Bytes(both[0]), Bytes(both[1]));
      return both;
    });
    EXPECT_TRUE(results[0] == gathered);
    EXPECT_TRUE(results[1] == scattered);
  }
}

TEST(Indexing, ScattersInEveryMode) {
  const std::vector<int64_t> indices = {1, -1};
  for (const auto& [mode, expected] : {std::pair{ScatterMode::kReplace, 2},
                                       {ScatterMode::kAdd, 10},
                                       {ScatterMode::kMultiply, 30},
                                       {ScatterMode::kMax, 5},
                                       {ScatterMode::kMin, 2}}) {
    Floats y = {1, 3};
    Floats updates = {5, 2};
    Scatter(mode, kFloat32, {1, 2, 1}, indices, Bytes(updates), Bytes(y));
    EXPECT_EQ(y, (Floats{1, static_cast<float>(expected)}));
    std::vector<int64_t> integers = {1, 3};
    std::vector<int64_t> integer_updates = {5, 2};
    Scatter(mode, kInt64, {1, 2, 1}, indices, Bytes(integer_updates), Bytes(integers));
    EXPECT_EQ(integers, (std::vector<int64_t>{1, expected}));
  }
}

}  // namespace
}  // namespace ontrain::kernels
