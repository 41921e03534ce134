#include <algorithm>
#include <cmath>
#include <cstdio>

#include "support.h"
#include "training/lora_adapter.h"

namespace ontrain::test {
namespace {

TrainingOptions Resuming(const std::vector<std::byte>& bytes, TrainingOptions options = Classifying()) {
  options.checkpoint_state = CheckpointState::LoadCheckpointFromBuffer(bytes);
  return options;
}

TEST(State, ResumesFromAFileBitForBit) {
  const Feeds batch = Batch({4, 2, 6, 6});
  const std::string path = testing::TempDir() + "ontrain_state_test";
  TrainingSession first(kBatchNorm, Classifying());
  first.RegisterCosineLRScheduler(2, 10, 0.01);
  for (int i = 0; i < 3; ++i) first.Step(batch);
  first.checkpoint_state()->AddProperty("epoch", int64_t{3});
  first.checkpoint_state()->KeepBestWeights();
  first.checkpoint_state()->SaveCheckpoint(path);

  TrainingSession created(kBatchNorm, {.losses = {{}}, .checkpoint_state = CheckpointState::LoadCheckpoint(path)});
  created.RegisterCosineLRScheduler(2, 10, 0.01);
  TrainingSession restored(kBatchNorm, {.losses = {{}}});
  restored.Restore(*CheckpointState::LoadCheckpoint(path));
  EXPECT_EQ(std::remove(path.c_str()), 0);
  for (TrainingSession* session : {&first, &created, &restored}) session->Step(batch);
  EXPECT_EQ(Saved(created), Saved(first));
  EXPECT_EQ(Saved(restored), Saved(first));
}

TEST(State, KnowsTheFrozenWeightsThatItLeftOut) {
  TrainingOptions options = Classifying();
  options.trainable = {Trainable::Kind::kPatterns, {{"fc2"}}};
  TrainingSession session(kMlp, options);
  session.checkpoint_state()->UpdateParameter("fc1.bias", Random({18}));
  const std::vector<std::byte> bytes = session.checkpoint_state()->SaveCheckpointToBuffer({.include_frozen = false});
  EXPECT_THAT(CheckpointState::LoadCheckpointFromBuffer(bytes)->ParameterNames(),
              testing::ElementsAre("fc1.bias", "fc2.bias", "fc2.weight"));
  EXPECT_EQ(TrainingSession(kMlp, Resuming(bytes)).ToBuffer(false), session.ToBuffer(false));

  session.checkpoint_state()->UpdateParameter("fc1.weight", Random({18, 20}));
  const std::vector<std::byte> other = session.ExportModelForInferencing().ReadAll();
  EXPECT_THAT([&] { TrainingSession(other, Resuming(bytes)); }, Fails(ErrorCode::kInvalidCheckpoint, "fc1.weight"));
  const std::vector<std::byte> before = Saved(session);
  EXPECT_THAT([&] { session.Restore(*CheckpointState::LoadCheckpointFromBuffer(bytes)); },
              Fails(ErrorCode::kInvalidCheckpoint, "fc1.weight"));
  EXPECT_EQ(Saved(session), before);
}

TEST(State, GivesWayToAnotherRateOrOptimizer) {
  TrainingSession session(kMlp, Classifying());
  session.Step(Batch({4, 20}));
  session.SetLearningRate(0.25);
  const auto resumed = [&](const OptimizerOptions& optimizer) {
    const TrainingSession next(kMlp, Resuming(Saved(session), {.optimizer = optimizer}));
    return std::pair(next.GetLearningRate(), next.checkpoint_state()->step());
  };
  EXPECT_THAT(resumed({.learning_rate = 1e-3}), testing::Pair(0.25, 1));
  EXPECT_THAT(resumed({.learning_rate = 0.5}), testing::Pair(0.5, 1));
  EXPECT_THAT(resumed({.type = OptimizerType::kSgd}), testing::Pair(1e-3, 0));
}

TEST(State, IsSharedOnlyBySessionsThatTrainItAlike) {
  TrainingOptions options = Classifying();
  options.head = {.classes = 3};
  TrainingSession first(kMlp, options);
  first.Step(Batch({4, 20}));
  options.checkpoint_state = first.checkpoint_state();
  EXPECT_EQ(TrainingSession(kMlp, options).checkpoint_state(), first.checkpoint_state());

  const std::vector<std::byte> before = Saved(first);
  options.head = {.classes = 5};
  TrainingSession grown(kMlp, options);
  std::vector<float> leading = grown.checkpoint_state()->GetParameter("head.weight").ToFloats();
  leading.resize(size_t{3} * 18);
  EXPECT_EQ(leading, first.checkpoint_state()->GetParameter("head.weight").ToFloats());
  grown.Step(Batch({4, 20}));
  EXPECT_EQ(Saved(first), before);
}

TEST(Adapter, GeneratesAlikeAfterARoundTrip) {
  const std::string model = "tests/fixtures/lora/gpt2-past.onnx";
  TrainingSession tuned(model, {.lora = LoraOptions{.rank = 2, .alpha = 3}});
  tuned.FromBuffer(Random({tuned.GetParametersSize()}).values<float>());
  const std::string path = testing::TempDir() + "ontrain_adapter_test";
  tuned.ExportAdapter()->Save(path);
  const std::shared_ptr<const LoraAdapter> adapter = LoraAdapter::CreateLoraAdapter(path);
  EXPECT_EQ(std::remove(path.c_str()), 0);
  EXPECT_EQ(LoraAdapter::CreateLoraAdapterFromArray(adapter->ToBuffer())->ToBuffer(),
            tuned.ExportAdapter()->ToBuffer());

  TrainingSession base(model, {});
  const std::vector<int64_t> tokens = tuned.Generate({1, 2}, {.max_new_tokens = 18});
  EXPECT_EQ(base.Generate({1, 2}, {.max_new_tokens = 18, .adapter = adapter}), tokens);
  EXPECT_NE(base.Generate({1, 2}, {.max_new_tokens = 18}), tokens);
}

// Without our properties, as Olive writes it: transposed, and with the scale in B.
TEST(Adapter, OfAnotherProgramAppliesAsItIs) {
  const onnx::Model model =
      ModelOf({{"MatMul", {"input", "w"}, {"y"}, "/fc/MatMul"}}, {{"w", Tensor::FromFloats({2, 2}, {1, 0, 0, 1})}});
  AdapterFile file;
  file.parameters = {StoredTensor::From("model.fc.lora_A.weight", Tensor::FromFloats({2, 1}, {1, 2})),
                     StoredTensor::From("model.fc.lora_B.weight", Tensor::FromFloats({1, 2}, {10, 100}))};
  TrainingSession session(model, {.adapter = LoraAdapter::Create(file)});
  EXPECT_THAT(session.Predict({{"input", Tensor::FromFloats({1, 2}, {1, 2})}})[0].tensor.ToFloats(),
              testing::ElementsAre(51, 502));
  file.parameters.pop_back();
  EXPECT_THAT([&] { LoraAdapter::Create(file); }, Fails(ErrorCode::kInvalidCheckpoint, "lora_B"));
}

// So many classes that the rows are cut into several chunks.
TEST(CausalLoss, InChunksIsTheLossOnWholeLogits) {
  constexpr int64_t kClasses = 140'000;
  constexpr int64_t kLength = 80;
  const onnx::Model model =
      ModelOf({{"Mul", {"input", "norm.weight"}, {"hidden"}}, {"MatMul", {"hidden", "out.weight"}, {"logits"}}},
              {{"norm.weight", Random({2})}, {"out.weight", Random({2, kClasses})}});
  std::vector<int64_t> labels = Iota(kLength);
  std::fill_n(labels.begin(), 9, -100);
  const Feeds feeds = {{"input", Random({1, kLength, 2})}, {"labels", Tensor::FromInts({1, kLength}, labels)}};
  const TrainingOptions options = {.losses = {{.type = LossType::kCausalLm}}};
  TrainingSession fused(model, options);
  TrainingSession plain(model, options);
  EXPECT_LT(fused.EstimateMemory(feeds).activation_bytes, kLength * kClasses * 4 * 3 / 4);
  // A step that gives the logits has to compute them all.
  EXPECT_NEAR(fused.TrainStep(feeds).loss, plain.TrainStep(feeds, {.outputs = {"logits"}}).loss, 1e-4);
  EXPECT_THAT(fused.GetGradient("norm.weight"), IsNear(plain.GetGradient("norm.weight")));
  const std::vector<float> actual = fused.GetGradient("out.weight").ToFloats();
  const std::vector<float> expected = plain.GetGradient("out.weight").ToFloats();
  EXPECT_TRUE(std::equal(actual.begin(), actual.end(), expected.begin(),
                         [](float a, float b) { return std::abs(a - b) < 1e-7F; }));
}

}  // namespace
}  // namespace ontrain::test
