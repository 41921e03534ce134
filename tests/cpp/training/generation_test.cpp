// The key-value cache changes no token, and one plan serves many of them.
#include <algorithm>

#include "backend/host.h"
#include "backend/job.h"
#include "formats/onnx_io.h"
#include "support.h"
#include "training/generation/sampling.h"

namespace ontrain::test {
namespace {

class CountingBackend final : public backend::Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "counting"; }
  backend::Handle Allocate(DataType type, const Shape& shape) override { return host_.Allocate(type, shape); }
  void Upload(std::span<const std::byte> bytes, backend::DeviceTensor& target) override { host_.Upload(bytes, target); }
  backend::Handle Adopt(const Tensor& tensor) override { return host_.Adopt(tensor); }
  std::shared_ptr<backend::Arena> NewArena() override { return host_.NewArena(); }
  std::shared_ptr<backend::PreparedPlan> Prepare(Plan plan) override {
    // The others only resize the cache.
    if (Contains(plan.signature.outputs, "logits")) ++plans;
    return host_.Prepare(std::move(plan));
  }
  std::unique_ptr<backend::Submission> Submit(backend::Job job) override { return host_.Submit(std::move(job)); }

  int plans = 0;

 private:
  backend::Backend& host_ = *backend::HostBackend();
};

onnx::Model Fixture(const std::string& name) { return onnx::ReadModelFile("tests/fixtures/" + name + ".onnx"); }

// As older exports have it: the positions are counted from the size of the cache.
onnx::Model WithoutPositionIds(onnx::Model model) {
  onnx::Graph& graph = model.graph;
  std::erase_if(graph.inputs, [](const onnx::ValueInfo& input) { return input.name == "position_ids"; });
  for (const int64_t number : {1, 2})
    graph.initializers.push_back(StoredTensor::From(Text("#", number), Tensor::FromInts({}, {number})));
  graph.initializers.push_back(StoredTensor::From("#axes", Tensor::FromInts({1}, {0})));
  const std::vector<onnx::Node> nodes = {
      {.op_type = "Shape", .inputs = {"past_key_values.0.key"}, .outputs = {"#cache"}},
      {.op_type = "Gather", .inputs = {"#cache", "#2"}, .outputs = {"#past"}},
      {.op_type = "Shape", .inputs = {"input_ids"}, .outputs = {"#tokens"}},
      {.op_type = "Gather", .inputs = {"#tokens", "#1"}, .outputs = {"#fresh"}},
      {.op_type = "Add", .inputs = {"#past", "#fresh"}, .outputs = {"#total"}},
      {.op_type = "Range", .inputs = {"#past", "#total", "#1"}, .outputs = {"#positions"}},
      {.op_type = "Unsqueeze", .inputs = {"#positions", "#axes"}, .outputs = {"position_ids"}}};
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
  return model;
}

// The penalty keeps a model with random weights from saying one token for ever.
void ExpectFewPlans(onnx::Model model, int64_t count, int most_plans, const Feeds& source = {}) {
  constexpr double kPenalty = 3;
  const auto backend = std::make_shared<CountingBackend>();
  TrainingSession session(std::move(model), {.backend = backend});
  std::vector<int64_t> tokens = {3, 1, 4};
  const std::vector<int64_t> generated =
      session.Generate(tokens, {.max_new_tokens = count, .repetition_penalty = kPenalty, .feeds = source});
  EXPECT_LE(backend->plans, most_plans);

  tokens.insert(tokens.end(), generated.begin(), generated.end() - 1);
  Feeds feeds = source;
  feeds.push_back(
      {source.empty() ? "input_ids" : "decoder_input_ids", Tensor::FromInts({1, std::ssize(tokens)}, tokens)});
  const Tensor logits = session.Predict(feeds, {.outputs = Names{"logits"}})[0].tensor;
  const auto classes = static_cast<size_t>(logits.shape()[2]);
  for (size_t i = 0; i < generated.size(); ++i) {
    const std::span<float> row = logits.values<float>().subspan((i + 2) * classes, classes);
    training::PenalizeRepetition(row, {tokens.begin(), tokens.begin() + static_cast<int>(i) + 3}, kPenalty);
    ASSERT_NEAR(row[generated[i]], *std::ranges::max_element(row), 1e-5) << "token " << i;
  }
}

TEST(Generation, PositionIdsAndAMaskPadTheCache) { ExpectFewPlans(Fixture("lora/llama-past"), 110, 5); }

TEST(Generation, GroupQueryAttentionFillsItsCacheAlsoForGraphCapture) {
  for (const char* name : {"genai/llama-cpu", "genai/llama-webgpu"}) ExpectFewPlans(Fixture(name), 25, 3);
}

TEST(Generation, PositionsMayComeFromTheSizeOfTheCache) {
  ExpectFewPlans(WithoutPositionIds(Fixture("lora/llama-past")), 110, 3);
  ExpectFewPlans(WithoutPositionIds(Fixture("variants/llama-past.dynamo")), 25, 2);
  ExpectFewPlans(WithoutPositionIds(Fixture("lora/gpt2-past")), 25, 2);
}

TEST(Generation, EncodersWithDecodersNeedNeitherMaskNorPositions) {
  const auto pair = [](const std::string& name) {
    return JoinEncoderAndDecoder(Fixture("objectives/" + name + "/encoder_model"),
                                 Fixture("objectives/" + name + "/decoder_model_merged"));
  };
  // The encoder's length is one that the cache would otherwise be given.
  ExpectFewPlans(pair("t5"), 110, 3, {{"input_ids", Tensor::FromInts({1, 102}, std::vector<int64_t>(102, 5))}});
  ExpectFewPlans(pair("whisper"), 9, 2, {{"input_features", Random({1, 6, 16})}});
}

}  // namespace
}  // namespace ontrain::test
