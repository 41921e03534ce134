// tests/node/controls.test.ts holds these to PyTorch and scikit-learn. Here they run on every back end, and sanitized.
#include <cmath>

#include "support.h"

namespace ontrain::test {
namespace {

TrainingOptions Averaging() {
  TrainingOptions options = Classifying();
  options.optimizer = {.learning_rate = 0.1, .ema = 0.75};
  return options;
}

Tensor ExportedWeights(const TrainingSession& session, bool current) {
  const std::vector<std::byte> file = session.ExportModelForInferencing({.current_weights = current}).ReadAll();
  return TrainingSession(ByteSpan(file), Classifying()).ToBuffer();
}

TEST(Controls, TheAverageFollowsItsFormulaAndSurvivesSaving) {
  TrainingSession session(kMlp, Averaging());
  session.Step(Batch({4, 20}));
  const Tensor expected = session.ToBuffer();
  session.Step(Batch({4, 20}, 2));
  const Tensor latest = session.ToBuffer();
  for (int64_t i = 0; i < latest.size(); ++i) {
    expected.data<float>()[i] = (0.75F * expected.data<float>()[i]) + (0.25F * latest.data<float>()[i]);
  }
  TrainingOptions options = Averaging();
  options.checkpoint_state = CheckpointState::LoadCheckpointFromBuffer(Saved(session));
  const TrainingSession loaded(kMlp, options);
  EXPECT_THAT(ExportedWeights(loaded, false), IsNear(expected));
  EXPECT_THAT(ExportedWeights(loaded, true), IsNear(latest, 0));
}

TEST(Controls, SetTrainableKeepsTheMomentsOfWhatGoesOn) {
  TrainingOptions options = Averaging();
  options.trainable = {Trainable::Kind::kPatterns, {{"fc2"}}};
  TrainingSession steady(kMlp, options);
  TrainingSession changing(kMlp, options);
  for (TrainingSession* session : {&steady, &changing}) session->Step(Batch({4, 20}));
  changing.SetTrainable({Trainable::Kind::kAll});
  EXPECT_EQ(TrainableNames(changing.Parameters()).size(), 4);
  changing.SetTrainable(options.trainable);
  for (TrainingSession* session : {&steady, &changing}) session->Step(Batch({4, 20}, 2));
  EXPECT_EQ(Saved(changing), Saved(steady));
}

TEST(Controls, MetricsOfBatchesAgreeWithTheirSums) {
  TrainingSession session(kMlp, Classifying());
  const Names metrics = {"accuracy", "confusion", "auc", "f1", "perplexity"};
  Feeds observations;
  double correct = 0;
  double loss = 0;
  for (const int64_t rows : {7, 3}) {
    const EvaluationSums sums = session.Evaluate(Batch({rows, 20}), {.metrics = metrics});
    observations.insert(observations.end(), sums.observations.begin(), sums.observations.end());
    correct += static_cast<double>(sums.correct);
    loss += sums.losses[0].sum;
  }
  const std::vector<MetricValue> values = ComputeMetrics(metrics, observations);
  EXPECT_EQ(values[0].value, correct / 10);
  EXPECT_EQ(values[1].matrix.size(), 5);
  EXPECT_NEAR(values[4].value.value_or(0), std::exp(loss / 10), 1e-4);
  EXPECT_THAT([&] { session.RequireMetrics({"r2"}); }, Fails(ErrorCode::kInvalidArgument, "mse"));
}

}  // namespace
}  // namespace ontrain::test
