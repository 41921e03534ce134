#include <gmock/gmock.h>

#include "base/error.h"
#include "formats/onnx_io.h"
#include "training/training_session.h"

namespace ontrain {
namespace {

std::string Path(const std::string& file) { return "tests/fixtures/ort/mlp/" + file; }

Feeds Batch() {
  return {{"input", Tensor::FromFloats({1, 10}, std::vector<float>(10, 1))}, {"labels", Tensor::FromInts({1}, {2})}};
}

Artifacts Mlp() {
  return {CheckpointState::LoadCheckpoint(Path("checkpoint")), onnx::ReadModelFile(Path("training_model.onnx")),
          std::nullopt, onnx::ReadModelFile(Path("optimizer_model.onnx"))};
}

TEST(Artifacts, TrainTheGivenStateInPlace) {
  const auto state = CheckpointState::LoadCheckpoint(Path("checkpoint"));
  TrainingSession session(state, Path("training_model.onnx"), Path("eval_model.onnx"), Path("optimizer_model.onnx"));
  const float bias = state->GetParameter("2.bias").data<float>()[2];
  const double loss = session.Step(Batch());
  EXPECT_LT(session.EvalStep(Batch()).loss, loss);
  // Adam's first step moves a weight by the rate.
  EXPECT_NEAR(state->GetParameter("2.bias").data<float>()[2], bias + 1e-3, 1e-6);
}

TEST(Artifacts, AnAdamWNodeWithoutAttributesDecaysByAHundredth) {
  Artifacts artifacts = Mlp();
  artifacts.optimizer_model.value().graph.nodes[0].attributes.clear();
  TrainingSession session(std::move(artifacts));
  const float bias = session.checkpoint_state()->GetParameter("2.bias").data<float>()[2];
  session.SetLearningRate(1);
  session.Step(Batch());
  EXPECT_NEAR(session.checkpoint_state()->GetParameter("2.bias").data<float>()[2], (bias * 0.99) + 1, 1e-5);
}

TEST(Artifacts, AnOptimizerGraphWithMoreInItIsRefused) {
  Artifacts artifacts = Mlp();
  artifacts.optimizer_model.value().graph.nodes.push_back({.op_type = "Mul"});
  EXPECT_THAT([&] { const TrainingSession session(artifacts); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("`optimizerModel` has a further Mul node")));
}

}  // namespace
}  // namespace ontrain
