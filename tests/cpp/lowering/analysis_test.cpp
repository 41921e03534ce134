#include "lowering/analysis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "model_builder.h"

namespace ontrain::lowering {
namespace {

using testing::HasSubstr;

NameList Describe(const std::vector<Blocker>& blockers) {
  NameList lines;
  for (const Blocker& blocker : blockers) lines.push_back(Text(blocker.op, " ", blocker.node, ": ", blocker.reason));
  return lines;
}

TEST(FindBlockers, ListsThemAllInSubgraphsAndFunctionsToo) {
  ModelBuilder m;
  onnx::Function& function = m.model.functions.emplace_back();
  function.domain = "local";
  function.name = "F";
  function.inputs = {"x"};
  function.outputs = {m.Op("local.F", {m.Op("InFunction", {"x"})})};
  std::swap(function.nodes, m.model.graph.nodes);

  const Name x = m.Data({2});
  m.model.graph.inputs[0].type = StoredType::kString;
  const onnx::Graph branch = m.Subgraph(0, [&](const NameList&) { return NameList{m.Op("other.InBranch", {x})}; });
  const NameList outputs = {m.Op("Relu", {x, x}, {{"leak", 1}}), m.Op("Pad", {x, x}, {{"mode", "mirror"}}),
                            m.Op("Cast", {x}, {{"to", 14}}), m.Op("If", {x}, {{"then_branch", branch}}),
                            m.Op("local.F", {x})};
  m.SetOutputs(outputs);
  EXPECT_THAT(Describe(FindBlockers(m.model, Registry::Standard())),
              testing::UnorderedElementsAre(
                  HasSubstr("Relu " + outputs[0] + ": input 1"), HasSubstr("attribute \"leak\""),
                  HasSubstr("\"mirror\""), HasSubstr("complex64"), HasSubstr("other.InBranch"), HasSubstr("InFunction"),
                  HasSubstr("calls itself"), HasSubstr("input " + x + ": the type string")));
  EXPECT_EQ(FindBlockers(m.model, Registry::Standard(), NameList{outputs[1]}).size(), 2U);
}

TEST(FindBlockers, KnowsTheOpsets) {
  ModelBuilder m;
  m.SetOutputs({m.Op("Gelu", {m.Data({2})})});
  const auto at_opset = [&](int opset) {
    m.SetOpset(opset);
    return Describe(FindBlockers(m.model, Registry::Standard()));
  };
  EXPECT_THAT(at_opset(19), testing::ElementsAre(HasSubstr("opset 19")));
  EXPECT_THAT(at_opset(kNewestOpset), testing::IsEmpty());
  EXPECT_THAT(at_opset(kNewestOpset + 1), testing::ElementsAre(HasSubstr("newer")));
}

TEST(FindBlockers, RefusesAShapeThatDependsOnALayer) {
  ModelBuilder m;
  const Name weight = m.Constant(m.RandomFloats({2, 2}));
  const Name scores = m.Op("MatMul", {m.Data({3, 2}), weight});
  const Name routed = m.Op("NonZero", {m.Op("Less", {scores, m.Float(0)})});
  m.SetOutputs({routed, m.Op("Reshape", {scores, m.Op("Shape", {scores})})});
  EXPECT_THAT(Describe(FindBlockers(m.model, Registry::Standard())),
              testing::ElementsAre(HasSubstr("NonZero " + routed)));
  EXPECT_FALSE(FindUses(m.model, Registry::Standard()).at(weight).constant);
}

TEST(FindUses, TellsWeightsFromConstantsAndStatistics) {
  ModelBuilder m;
  const Name weight = m.Floats({1});
  const Name scales = m.Floats({1, 2});
  const Name mean = m.Floats({0});
  const Name threshold = m.Floats({0});
  const Name measured = m.Floats({0});
  const Name normed = m.Op("BatchNormalization", {m.Data({2, 1}), weight, weight, m.Op("Identity", {mean}), mean});
  const onnx::Graph branch =
      m.Subgraph(0, [&](const NameList&) { return NameList{m.Op("Resize", {normed, "", m.Op("Abs", {scales})})}; });
  m.SetOutputs({m.Op("If", {m.Op("Size", {measured})}, {{"then_branch", branch}}), m.Op("Less", {normed, threshold})});

  const std::unordered_map<std::string, Use> uses = FindUses(m.model, Registry::Standard());
  EXPECT_THAT(uses.at(weight), testing::FieldsAre(true, false, false));
  EXPECT_THAT(uses.at(scales), testing::FieldsAre(false, true, false));
  EXPECT_THAT(uses.at(mean), testing::FieldsAre(false, false, true));
  EXPECT_THAT(uses.at(threshold), testing::FieldsAre(false, false, false));
  EXPECT_THAT(uses.at(measured), testing::FieldsAre(false, false, false));
}

}  // namespace
}  // namespace ontrain::lowering
