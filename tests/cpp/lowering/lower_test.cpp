#include "lowering/lower.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/limits.h"
#include "graph/ops.h"
#include "lowering/call.h"
#include "trial.h"

namespace ontrain::lowering {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;

std::vector<float> ValuesOf(const ModelBuilder& m, const Name& result, const Options& options = {}) {
  return Trial(m, {result}, options).Run()[0].ToFloats();
}

// The code and the message with which lowering fails.
std::string FailureOf(const ModelBuilder& m, const Name& result, const Options& options = {}) {
  try {
    ValuesOf(m, result, options);
  } catch (const Error& error) {
    return Text(NameOf(error.code()), ": ", error.what());
  }
  return "no failure";
}

// Turns the nodes so far into the function local.`name`, from "x" to `result`.
onnx::Function& DefineFunction(ModelBuilder& m, const std::string& name, const Name& result) {
  onnx::Function& function = m.model.functions.emplace_back();
  function.domain = "local";
  function.name = name;
  function.inputs = {"x"};
  function.outputs = {result};
  std::swap(function.nodes, m.model.graph.nodes);
  return function;
}

TEST(Lower, SortsNodesAndLeavesOutWhatIsNotWanted) {
  ModelBuilder m;
  const Name negated = m.Op("Neg", {m.Op("Abs", {m.Floats({-1, 2})})});
  const Name unknown = m.Op("Unknown", {negated});
  std::reverse(m.model.graph.nodes.begin(), m.model.graph.nodes.end());
  EXPECT_THAT(ValuesOf(m, negated), ElementsAre(-1, -2));
  EXPECT_THAT(FailureOf(m, unknown), AllOf(HasSubstr("UNSUPPORTED"), HasSubstr("Unknown node")));
}

TEST(Lower, BoundNamesShadowInitializersAndNodes) {
  ModelBuilder m;
  const Name stored = m.Floats({1});
  const Name computed = m.Op("Unknown", {});
  const Name sum = m.Op("Add", {stored, computed});
  m.feeds = {{stored, Tensor::FromFloats({1}, {10})}, {computed, Tensor::FromFloats({1}, {5})}};
  EXPECT_THAT(ValuesOf(m, sum), ElementsAre(15));
}

TEST(Lower, ErrorsNameTheNodeAndItsInputs) {
  ModelBuilder m;
  const Name sum = m.Op("Add", {m.Input(m.RandomFloats({2, 3})), m.Floats({1, 2})});
  m.model.graph.nodes.back().name = "/block/Add";
  EXPECT_THAT(FailureOf(m, sum),
              HasSubstr("INVALID_ARGUMENT: Add node \"/block/Add\" with inputs float32 [2, 3], float32 [2]"));
  m.feeds.clear();
  EXPECT_THAT(FailureOf(m, sum), HasSubstr("INVALID_ARGUMENT: The input \"v0\" is missing"));
}

TEST(Lower, RefusesBrokenWiring) {
  ModelBuilder m;
  const Name result = m.Op("Neg", {m.Op("Neg", {"nowhere"})});
  EXPECT_THAT(FailureOf(m, result), AllOf(HasSubstr("INVALID_MODEL"), HasSubstr("nowhere")));
  m.model.graph.nodes[0].inputs = {result};
  EXPECT_THAT(FailureOf(m, result), AllOf(HasSubstr("INVALID_MODEL"), HasSubstr("cycle")));
  m.model.graph.nodes[0].outputs = {result};
  EXPECT_THAT(FailureOf(m, result), AllOf(HasSubstr("INVALID_MODEL"), HasSubstr("twice")));
}

TEST(Lower, RefusesAShapeThatDependsOnWeights) {
  ModelBuilder m;
  const Name result = m.Op("ConstantOfShape", {m.Op("Cast", {m.Data({1}, 1, 3)}, {{"to", 7}})});
  EXPECT_THAT(FailureOf(m, result), AllOf(HasSubstr("UNSUPPORTED"), HasSubstr("decides a shape")));
}

TEST(Lower, InlinesFunctionsWithTheirCallersAttributes) {
  ModelBuilder m;
  const Name leaky = m.Op("LeakyRelu", {"x"}, {{"alpha", 0.0}});
  m.model.graph.nodes[0].attributes[0].ref_attr_name = "slope";
  DefineFunction(m, "Leaky", leaky).attribute_defaults = {onnx::Attribute::Float("slope", 0.5F)};
  EXPECT_THAT(ValuesOf(m, m.Op("local.Leaky", {m.Floats({-4})})), ElementsAre(-2));
  EXPECT_THAT(ValuesOf(m, m.Op("local.Leaky", {m.Floats({-4})}, {{"slope", 0.25}})), ElementsAre(-1));
}

TEST(Lower, StopsEndlessExpansion) {
  ModelBuilder m;
  DefineFunction(m, "Again", m.Op("local.Again", {"x"}));
  EXPECT_THAT(FailureOf(m, m.Op("local.Again", {m.Float(1)})), HasSubstr("nested past the limit"));
  const onnx::Graph body = m.Subgraph(3, [](const NameList& in) { return NameList{in[1], in[2]}; });
  EXPECT_THAT(FailureOf(m, m.Op("Loop", {"", "", m.Float(1)}, {{"body", body}})),
              HasSubstr(Text("limit of ", limits::kModelNodes)));
}

TEST(Lower, AddsOperatorsToACopyOfTheRegistry) {
  ModelBuilder m;
  const Name doubled = m.Op("mine.Twice", {m.Floats({3})});
  Registry registry = Registry::Standard();
  registry.Add({"Twice", 1, "g", "*", [](Call& call) { call.Return(call.Input(0) * 2); }, "mine"});
  Options options;
  options.registry = &registry;
  EXPECT_THAT(ValuesOf(m, doubled, options), ElementsAre(6));
  EXPECT_THAT(FailureOf(m, doubled), HasSubstr("UNSUPPORTED"));
}

TEST(Lower, EachDropoutHasItsOwnStableMask) {
  ModelBuilder m;
  const Name ones = m.Floats(std::vector<float>(64, 1));
  const NameList results = {m.Op("Dropout", {ones}), m.Op("Dropout", {ones})};
  const std::vector<Tensor> both = Trial(m, results).Run();
  EXPECT_THAT(both[0].ToFloats(), Each(testing::AnyOf(0, 2)));
  EXPECT_NE(both[0].ToFloats(), both[1].ToFloats());
  EXPECT_EQ(ValuesOf(m, results[1]), both[1].ToFloats());

  Graph graph(cpu::RunInstruction);
  EXPECT_THAT(graph.Evaluate(Lower(graph, m.model, {}, results).values[0]).ToFloats(), Each(1));
}

TEST(Lower, ReportsBatchStatisticsUnderTheRunningTensorsNames) {
  ModelBuilder m;
  const NameList inputs = {m.Constant(Tensor::FromFloats({2, 1}, {1, 5})), m.Floats({1}), m.Floats({0}), m.Floats({0}),
                           m.Floats({1})};
  const NameList wanted = {m.Op("BatchNormalization", inputs, {{"momentum", 0.75}})};
  Options options;
  options.uses_batch_statistics = [](const onnx::Node&, Value) { return true; };
  Graph graph(cpu::RunInstruction);
  const Lowered lowered = Lower(graph, m.model, {}, wanted, options);
  ASSERT_EQ(lowered.batch_statistics.size(), 1U);
  const BatchStatistics& measured = lowered.batch_statistics[0];
  EXPECT_THAT((NameList{measured.running_mean, measured.running_variance}), ElementsAre(inputs[3], inputs[4]));
  EXPECT_THAT(graph.Evaluate(measured.mean).ToFloats(), ElementsAre(FloatEq(3)));
  EXPECT_THAT(graph.Evaluate(measured.variance).ToFloats(), ElementsAre(FloatEq(4)));
  EXPECT_EQ(measured.count, 2);
  EXPECT_EQ(measured.momentum, 0.75F);

  m.model.graph.nodes[0].inputs[0] = m.Constant(Tensor::FromFloats({1, 1}, {1}));
  EXPECT_THAT(FailureOf(m, wanted[0], options), HasSubstr("more than one value"));
}

TEST(Lower, MasksAndZerosGiveNoNaN) {
  ModelBuilder m;
  const float lowest = std::numeric_limits<float>::lowest();
  const float hidden = -std::numeric_limits<float>::infinity();
  const Name mask = m.Constant(Tensor::FromFloats({3, 2}, {hidden, hidden, lowest, lowest, 0, hidden}));
  const Name zeros = m.Input(Tensor::Zeros(DataType::kFloat32, {2, 2}));
  Trial trial(m, {m.Op("Attention", {m.Data({1, 1, 3, 2}), m.Data({1, 1, 2, 2}), m.Data({1, 1, 2, 2}), mask}),
                  m.Op("ReduceL2", {zeros}), m.Op("LpNormalization", {zeros}), m.Op("Elu", {m.Data({2}, 200, 300)}),
                  m.Op("SoftmaxCrossEntropyLoss", {m.Data({2, 3}), m.Ints({-1, -1})}, {{"ignore_index", -1}}),
                  m.Op("MatMul", {m.Data({2, 0}), m.Data({0, 3})})});
  for (const std::vector<Tensor>& tensors : {trial.Run(), trial.Gradients()}) {
    for (const Tensor& tensor : tensors) {
      EXPECT_THAT(tensor.ToFloats(), Each(testing::Truly([](float value) { return std::isfinite(value); })));
    }
  }
}

TEST(Lower, DequantizesFourBitBlocks) {
  ModelBuilder m;
  StoredTensor packed = StoredTensor::From("", Tensor::FromInts({3}, {0x87, 0x1f, 0x02}, DataType::kUint8));
  packed.type = StoredType::kInt4;
  packed.dims = {5};
  const Name result =
      m.Op("DequantizeLinear", {m.Stored(packed), m.Floats({1, 10, 100})}, {{"axis", 0}, {"block_size", 2}});
  EXPECT_THAT(ValuesOf(m, result), ElementsAre(7, -8, -10, 10, 200));
}

TEST(Lower, ProjectsARecurrentLayersInputOnce) {
  const auto products = [](int64_t steps, int64_t input_forget) {
    ModelBuilder m;
    const Name y = m.Op(
        "LSTM", {m.Data({steps, 2, 3}), m.Constant(m.RandomFloats({1, 8, 3})), m.Constant(m.RandomFloats({1, 8, 2}))},
        {{"input_forget", input_forget}});
    return Trial(m, {y}).Count(Op::kMatMul);
  };
  EXPECT_EQ(products(6, 0), products(5, 0));
  // Where it is unrolled, a step has one product in each half, with the recurrent weights.
  EXPECT_EQ(products(6, 1) - products(5, 1), 2);
}

}  // namespace
}  // namespace ontrain::lowering
