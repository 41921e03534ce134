#include "compiler/plan_cache.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/limits.h"
#include "compiler/compile.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// Caches exp(reshape(feeds[0], feeds[1])).
void InsertReshape(PlanCache& cache, const std::vector<Tensor>& feeds) {
  Graph graph(cpu::RunInstruction);
  const Value x = graph.Feed(0, feeds[0]);
  Goals goals;
  goals.outputs = {Exp(Reshape(x, graph.Evaluate(graph.Feed(1, feeds[1]) * 2).ToInts()))};
  Plan plan = Compile(graph, goals);
  cache.Insert("test", feeds, graph.consulted_slots(), std::move(plan));
}

std::vector<Tensor> Feeds(int64_t rows, int64_t columns, float first = 0) {
  Tensor data = Tensor::Zeros(DataType::kFloat32, {4 * rows * columns});
  data.data<float>()[0] = first;
  return {data, Tensor::FromInts({2}, {rows, columns})};
}

TEST(PlanCache, KeysOnShapesAndOnTheValuesThatDecidedThem) {
  PlanCache cache;
  InsertReshape(cache, Feeds(2, 3));
  EXPECT_NE(cache.Find("test", Feeds(2, 3, 7)), nullptr);
  EXPECT_EQ(cache.Find("test", Feeds(3, 2)), nullptr);
  EXPECT_EQ(cache.Find("test", Feeds(2, 4)), nullptr);
  EXPECT_EQ(cache.Find("other", Feeds(2, 3)), nullptr);
}

TEST(PlanCache, ForgetsTheLeastRecentlyUsed) {
  PlanCache probe;
  InsertReshape(probe, Feeds(1, 1));
  PlanCache cache(2 * probe.Find("test", Feeds(1, 1))->footprint_bytes());
  InsertReshape(cache, Feeds(1, 1));
  InsertReshape(cache, Feeds(1, 2));
  EXPECT_NE(cache.Find("test", Feeds(1, 1)), nullptr);
  InsertReshape(cache, Feeds(1, 3));
  EXPECT_NE(cache.Find("test", Feeds(1, 1)), nullptr);
  EXPECT_EQ(cache.Find("test", Feeds(1, 2)), nullptr);
}

TEST(Evaluate, RefusesParametersAndEndlessWork) {
  Graph graph(cpu::RunInstruction);
  EXPECT_THAT([&] { graph.Evaluate(graph.Input(0, DataType::kFloat32, {1}) + 1); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("depends on the model's weights")));
  const Value large = Full(graph, DataType::kFloat32, {2048, 2048}, 2);
  EXPECT_THAT([&] { graph.Evaluate(MatMul(large, large)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(Text(limits::kFoldedElements))));
}

}  // namespace
}  // namespace ontrain
