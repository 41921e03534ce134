// Runs the table of cases: gradients against finite differences, and fused operators against their decompositions.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "cases.h"
#include "compiler/recognize.h"
#include "trial.h"

namespace ontrain::lowering {
namespace {

constexpr int kSeeds = 12;

Cases AllCases() {
  Cases cases;
  for (const auto add : {AddElementwiseCases, AddMovementCases, AddLayerCases, AddSequenceCases, AddQuantizedCases}) {
    add(cases);
  }
  return cases;
}

class OperatorCase : public testing::TestWithParam<Case> {};

TEST_P(OperatorCase, HasTheGradientOfItsValues) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    ModelBuilder builder(seed);
    const Built built = GetParam().build(builder, GetParam().op);
    Options options;
    options.uses_batch_statistics = [](const onnx::Node& node, Value) {
      return node.FindAttribute("momentum") != nullptr;
    };
    // The oracle is never rewritten, so this also compares recognised forms with the plain ones.
    Trial oracle(builder, built.twins.empty() ? built.results : built.twins, options);
    options.rewrite = Recognize;
    Trial trial(builder, built.results, options);
    ExpectClose(trial.Run(), oracle.Run(), built.twins.empty() ? 1e-4 : built.tolerance);
    ExpectSlopes(builder, oracle, trial.Gradients());
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, OperatorCase, testing::ValuesIn(AllCases()), [](const auto& info) {
  std::string name = info.param.op + "_" + std::to_string(info.index);
  std::replace(name.begin(), name.end(), '.', '_');
  return name;
});

TEST(Operators, EveryDifferentiableOneHasACase) {
  const Registry& registry = Registry::Standard();
  std::set<const Operator*> covered;
  for (const Case& each : AllCases()) {
    for (int seed = 0; seed < kSeeds; ++seed) {
      ModelBuilder builder(seed);
      each.build(builder, each.op);
      for (const onnx::Node& node : builder.model.graph.nodes) {
        covered.insert(registry.Find(node.domain, node.op_type, builder.model.OpsetVersion(node.domain).value_or(1)));
      }
    }
  }
  for (const Operator* row : registry.All()) {
    const bool differentiable = row->inputs.find(static_cast<char>(Role::kGradient)) != std::string_view::npos;
    EXPECT_TRUE(!differentiable || covered.contains(row)) << row->domain << " " << row->name << " " << row->since;
  }
}

}  // namespace
}  // namespace ontrain::lowering
