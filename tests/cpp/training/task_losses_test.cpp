// The losses that apply the model to parts of the feeds, or to a decoder, through the C++ API. Their values are
// compared with other libraries' in tests/node/objectives.
#include <cmath>
#include <memory>

#include "formats/onnx_io.h"
#include "support.h"

namespace ontrain::test {
namespace {

const std::string kFixtures = "tests/fixtures/objectives/";

Tensor Tokens(int64_t rows, int64_t length, int64_t seed) {
  std::vector<int64_t> ids = Iota(rows * length);
  for (int64_t& id : ids) id = 1 + (((id * id) + seed) % 13);
  return Tensor::FromInts({rows, length}, ids);
}

// Along the gradient of the last trainable parameter, the loss has the slope of that gradient's length.
void ExpectSlopeOfGradient(TrainingSession& session, const Feeds& feeds) {
  session.TrainStep(feeds);
  const std::string name = TrainableNames(session.Parameters()).back();
  const std::vector<float> gradient = session.GetGradient(name).ToFloats();
  double length = 0;
  for (const double element : gradient) length = std::hypot(length, element);
  ASSERT_GT(length, 1e-3);
  const Tensor weight = session.checkpoint_state()->GetParameter(name);
  const auto loss_at = [&](double distance) {
    const Tensor moved = weight.Clone();
    for (size_t i = 0; i < gradient.size(); ++i)
      moved.data<float>()[i] += static_cast<float>(distance * gradient[i] / length);
    session.checkpoint_state()->UpdateParameter(name, moved);
    return session.EvalStep(feeds, Names()).loss;
  };
  EXPECT_NEAR((loss_at(0.01) - loss_at(-0.01)) / 0.02, length, 0.01 * length);
}

TEST(TaskLosses, InBatchNegativesOnAnEmbedding) {
  TrainingSession session(kFixtures + "bert.onnx",
                          {.losses = {{.name = "inBatchNegatives"}}, .seed = 1, .embedding = EmbeddingOptions()});
  ExpectSlopeOfGradient(session, {{"anchor.input_ids", Tokens(3, 4, 1)}, {"positive.input_ids", Tokens(3, 5, 2)}});
}

TEST(TaskLosses, DpoWithLoraOnTheOutputLayer) {
  const LoraOptions lora{.targets = {{"lm_head"}}, .rank = 2};
  TrainingSession session("tests/fixtures/lora/llama.onnx",
                          {.losses = {{.name = "dpo", .sample_weight = "w"}}, .lora = lora, .seed = 1});
  ExpectSlopeOfGradient(session, {{"chosen.input_ids", Tokens(2, 4, 1)},
                                  {"chosen.labels", Tokens(2, 4, 1)},
                                  {"rejected.input_ids", Tokens(2, 5, 2)},
                                  {"rejected.labels", Tokens(2, 5, 2)},
                                  {"w", Tensor::FromFloats({2}, {1, 3})}});
}

TEST(TaskLosses, ADecoderGeneratesTheSameWithAndWithoutItsCache) {
  std::vector<std::vector<int64_t>> generated;
  for (const char* decoder : {"t5/decoder_model.onnx", "t5/decoder_model_merged.onnx"}) {
    TrainingSession session(JoinEncoderAndDecoder(onnx::ReadModelFile(kFixtures + "t5/encoder_model.onnx"),
                                                  onnx::ReadModelFile(kFixtures + decoder)),
                            {.losses = {{.name = "seq2seq", .settings = {{"decoderStartToken", 0}}}}});
    generated.push_back(session.Generate({0}, {.max_new_tokens = 4, .feeds = {{"input_ids", Tokens(1, 5, 1)}}}));
    ExpectSlopeOfGradient(session, {{"input_ids", Tokens(2, 5, 1)}, {"labels", Tokens(2, 3, 2)}});
  }
  EXPECT_THAT(generated[0], testing::SizeIs(4));
  EXPECT_EQ(generated[0], generated[1]);
}

TEST(TaskLosses, AnExpressionIsAGraph) {
  const auto strings = [](const char* name, const char* value) {
    return onnx::Attribute{.name = name, .type = onnx::AttributeType::kStrings, .strings = {value}};
  };
  onnx::Model graph =
      ModelOf({{"Model", {"input"}, {"y"}, "", {strings("inputs", "input"), strings("outputs", "logits")}, "ontrain"},
               {"ReduceLogSumExp", {"y"}, {"loss"}}},
              {});
  const auto options = [&] {
    return TrainingOptions{.losses = {{.name = "expression", .expression = std::make_shared<onnx::Model>(graph)}}};
  };
  TrainingSession session(kMlp, options());
  ExpectSlopeOfGradient(session, {{"input", Random({3, 20})}});

  graph.graph.nodes[0].outputs.emplace_back("unnamed");
  EXPECT_THAT([&] { TrainingSession(kMlp, options()); },
              Fails(ErrorCode::kInvalidArgument, "wrong number of inputs or outputs"));
}

TEST(TaskLosses, ClassifyNamesTheClassesBestFirst) {
  TrainingSession session(kMlp, {.head = HeadOptions{.class_names = {"no", "yes"}}, .seed = 1});
  session.checkpoint_state()->UpdateParameter(
      "head.weight", Tensor::Zeros(DataType::kFloat32, {2, session.Description().head->features}));
  session.checkpoint_state()->UpdateParameter("head.bias", Tensor::FromFloats({2}, {0, std::log(3.0F)}));
  EXPECT_THAT(session.Classify({{"input", Random({1, 20})}}),
              testing::ElementsAre(testing::ElementsAre(testing::FieldsAre("yes", testing::DoubleNear(0.75, 1e-6)),
                                                        testing::FieldsAre("no", testing::DoubleNear(0.25, 1e-6)))));
}

}  // namespace
}  // namespace ontrain::test
