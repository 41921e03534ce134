// Each fused kernel is checked against its decomposition, which a back end that lacks the kernel runs instead.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <limits>
#include <map>

#include "backend/host.h"
#include "backend/job.h"
#include "base/random.h"
#include "base/text.h"
#include "compiler/plan_builder.h"
#include "graph/banded_bias.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

using Values = std::vector<Value>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A plan on random inputs. Its results are its outputs, and what its inputs hold afterwards.
class Trial {
 public:
  Value Input(const Shape& shape, float low = -1, float high = 1) {
    Tensor tensor(DataType::kFloat32, shape);
    uint64_t counter = 0;
    for (float& value : tensor.values<float>())
      value = low + ((high - low) * RandomUniform(tensors_.size(), counter++));
    return Given(tensor);
  }
  Value Given(const Tensor& tensor) {
    tensors_.push_back(tensor);
    return builder_.Argument("input", tensor.type(), tensor.shape());
  }
  void Output(Value value) { builder_.Output(Text(outputs_++), value); }
  // With the gradients of `inputs`, under random weights.
  void Differentiate(Value y, const Values& inputs) {
    Output(y);
    builder_.Seed(y, Input(y.shape()));
    for (const Value input : inputs) builder_.OutputGradient(Text(outputs_++), input);
  }
  // Of two parameters. Moments are not negative, as Adam's second must be.
  template <Op kOp>
  void Update(const Attributes& attributes, int64_t coefficients, size_t moments) {
    const std::vector<Shape> shapes = {{3, 5}, {7}};
    Values operands = {Input({}, 0.2F, 1), Input({2, coefficients}, 0.1F, 0.9F), Input(shapes[0]), Input(shapes[1])};
    Values updated;
    for (const Shape& shape : shapes) {
      for (size_t i = 0; i <= moments; ++i) updated.push_back(Input(shape, i == 0 ? -1 : 0));
    }
    operands.insert(operands.end(), updated.begin(), updated.end());
    const Values results = Build<kOp>(attributes, operands);
    for (size_t i = 0; i < updated.size(); ++i) builder_.Store(updated[i], results[i]);
  }

  std::vector<float> Run(Op op, bool decomposed) {
    backend::Backend& host = *backend::HostBackend();
    const auto plan = host.Prepare(builder_.Compile({.limits = {decomposed ? std::vector{op} : std::vector<Op>()}}));
    const std::vector<Instruction>& instructions = plan->plan().instructions;
    EXPECT_NE(std::ranges::any_of(instructions, [&](const Instruction& each) { return each.op == op; }), decomposed);
    std::vector<backend::Handle> slots;
    for (const Tensor& tensor : tensors_) slots.push_back(host.Adopt(tensor));
    backend::Job job;
    job.Run({plan, slots, host.NewArena()});
    for (int i = 0; i < outputs_; ++i) job.DownloadOutput(Text(i));
    for (const backend::Handle& slot : slots) job.Download(slot);
    const backend::Outcome outcome = host.Submit(std::move(job))->Wait();
    outcome.ThrowIfFailed();
    std::vector<float> results;
    for (const Tensor& tensor : outcome.downloads) std::ranges::copy(tensor.ToFloats(), std::back_inserter(results));
    return results;
  }

 private:
  PlanBuilder builder_{backend::EvaluateOnHost};
  std::vector<Tensor> tensors_;
  int outputs_ = 0;
};

// Logits that would overflow an exponential, and a row that is all masked.
Value HardRows(Trial& trial) {
  return trial.Given(Tensor::FromFloats({3, 3}, {900, 901, -kInfinity, -kInfinity, -kInfinity, -kInfinity, 1, 2, 3}));
}

void Softmaxes(Trial& trial) {
  // A slice, so that an operand has an offset.
  const Value x = trial.Input({4, 5, 6}, -4, 4);
  trial.Differentiate(Softmax(Slice(x, 0, 1, 3), -1), {x});
  trial.Output(Softmax(HardRows(trial), 1));
}

void LogSoftmaxes(Trial& trial) {
  trial.Output(LogSoftmax(trial.Input({4, 6}, -4, 4), 0));
  trial.Output(LogSoftmax(HardRows(trial), 1));
}

void CrossEntropies(Trial& trial) {
  const Value labels = trial.Given(Tensor::FromInts({3}, {0, 1, 2}));
  const CrossEntropyRows rows =
      CrossEntropy(HardRows(trial), labels, trial.Given(Tensor::FromFloats({3}, {0.5, 0, 2})));
  trial.Output(rows.loss);
  trial.Output(rows.gradient);
}

void LayerNorms(Trial& trial) {
  for (const bool centered : {true, false}) {
    const Values inputs = {trial.Input({2, 3, 7}, -1, 3), trial.Input({7}), trial.Input({7})};
    trial.Differentiate(LayerNorm(inputs[0], inputs[1], centered ? inputs[2] : Value(), 0.01F, centered), inputs);
  }
}

void BatchNorms(Trial& trial) {
  const Values inputs = {trial.Input({4, 3, 5}, -1, 3), trial.Input({5}), trial.Input({5})};
  const BatchNormed normed = BatchNorm(inputs[0], inputs[1], inputs[2], 0.01F);
  trial.Output(normed.mean);
  trial.Output(normed.variance);
  trial.Differentiate(Relu(normed.y), inputs);
}

// Of `queries` rows, for keys that are hidden where `hides` says so.
Value Mask(Trial& trial, int64_t queries, int64_t keys, float hidden, const std::function<bool(int, int)>& hides) {
  std::vector<float> bias;
  for (int i = 0; i < queries * keys; ++i) bias.push_back(hides(i / keys, i % keys) ? hidden : 0);
  return trial.Given(Tensor::FromFloats({queries, keys}, bias));
}

// Over two blocks of queries and two tiles of keys, with sizes that fill no vector.
void Attentions(Trial& trial) {
  constexpr int64_t kQueries = 101;
  constexpr int64_t kKeys = 251;
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Values biases = {
      Value(),
      trial.Input({2, 1, kQueries, kKeys}, -3, 3),
      trial.Input({4, 1, kKeys}, -3, 3),
      // Padding, a causal mask with a past, a sliding window, and rows that see nothing or only the last tile.
      Mask(trial, 1, kKeys, kLowest, [](int, int key) { return key < 7 || key > 200; }),
      Mask(trial, kQueries, kKeys, -kInfinity, [](int query, int key) { return key > query + 150; }),
      Mask(trial, kQueries, kKeys, kLowest, [](int query, int key) { return std::abs(key - (2 * query)) > 30; }),
      Mask(trial, kQueries, kKeys, -kInfinity, [](int query, int key) { return query == 3 || key < 245; }),
      Mask(trial, kQueries, kKeys, kLowest, [](int query, int key) { return query == 99 || key > query; }),
  };
  for (size_t i = 0; i < biases.size(); ++i) {
    const int64_t groups = int64_t{1} << (i % 3);
    const Values inputs = {trial.Input({2, 4, kQueries, 5}), trial.Input({2, groups, kKeys, 5}, -2, 2),
                           trial.Input({2, groups, kKeys, 7})};
    // The gradient of a key adds up to 404 terms, so this keeps it near 1, for which the tolerance is.
    const Value y = FusedAttention(inputs[0], inputs[1], inputs[2], biases[i]) * 0.125;
    trial.Differentiate(y, i == 1 ? Values{inputs[0]} : inputs);
  }
}

// A causal mask with a past and padding on the left, and a window around each query over a bias that trains.
Values BandedMasks(Trial& trial, int64_t queries, Value of_keys) {
  Graph& graph = of_keys.graph();
  const Value keys = Arange(graph, of_keys.dim(-1));
  const Value positions = Unsqueeze(Arange(graph, queries), 1) + trial.Given(Tensor::FromInts({2, 1, 1, 1}, {150, -3}));
  const Value lowest = graph.Float(std::numeric_limits<float>::lowest());
  return {Select(And(LessEqual(keys, positions), Less(graph.Int(4), keys)), graph.Float(0), lowest),
          Select(Or(Less(keys + 5, positions - 30), LessEqual(positions + 9, keys)), graph.Float(-kInfinity), of_keys)};
}

void MaskedAttentions(Trial& trial) {
  const Value of_keys = trial.Input({4, 1, 251});
  const Value key = trial.Given(Tensor::FromInts({2}, {5, 6}));
  for (const Value mask : BandedMasks(trial, 101, of_keys)) {
    const Values inputs = {trial.Input({2, 4, 101, 5}), trial.Input({2, 2, 251, 5}), trial.Input({2, 2, 251, 7}),
                           of_keys};
    const Value y = FusedAttention(inputs[0], inputs[1], inputs[2], mask, RandomMask(key, 3, {2, 4, 101, 251}, 0.3F));
    trial.Differentiate(y * 0.125, inputs);
    const Value replaced = Cast(Less(mask, mask.graph().Float(0)), DataType::kFloat32);
    trial.Differentiate(FusedAttention(inputs[0], inputs[1], inputs[2], mask, {}, replaced) * 0.125, inputs);
  }
  Attentions(trial);
}

// Of sizes that fill no vector and no panel, and in several groups of examples.
void Recurrences(Trial& trial) {
  using enum Recurrence::Cell;
  const GateFunction tanh{GateFunction::kTanh};
  const GateFunction hard{GateFunction::kLinear, 0.9F, 0.5F, {0, 1}};
  for (const Recurrence::Cell cell : {kRnn, kGru, kGruResetFirst, kLstm}) {
    for (const bool usual : {true, false}) {
      const Recurrence layer{cell, !usual, {usual ? GateFunction() : hard, tanh, usual ? tanh : hard}};
      const int64_t size = usual ? 27 : 3;
      const Value sums = trial.Input({4, 5, layer.gates() * size});
      const Values inputs = {sums,
                             trial.Input({layer.gates() * size, size}, -0.2F, 0.2F),
                             trial.Input({5, size}),
                             cell == kLstm ? trial.Input({5, size}) : Value(),
                             cell == kGru && usual ? trial.Input({size}) : Value(),
                             usual ? Value() : trial.Given(Tensor::FromInts({5}, {4, 0, 2, 1, 3}))};
      Values operands = inputs;
      // A value in the arena, which the gates may overwrite.
      if (usual) operands[0] = sums * 2;
      const Values results = Build<Op::kRecurrent>(layer, operands);
      Values wanted(inputs.begin(), inputs.end() - 1);
      std::erase(wanted, Value());
      trial.Differentiate((cell == kLstm ? results[1] + results[3] : results[1]) * 0.25, wanted);
    }
  }
}

// Weights too large for the cache, and deeper than one slab.
void LargeRecurrence(Trial& trial) {
  constexpr int64_t kSize = 281;
  const Values inputs = {trial.Input({2, 3, 4 * kSize}), trial.Input({4 * kSize, kSize}, -0.03F, 0.03F),
                         trial.Input({3, kSize}), trial.Input({3, kSize})};
  const Recurrence layer{
      Recurrence::Cell::kLstm, false, {GateFunction(), {GateFunction::kTanh}, {GateFunction::kTanh}}};
  trial.Differentiate(Build<Op::kRecurrent>(layer, {inputs[0], inputs[1], inputs[2], inputs[3], {}, {}})[1], inputs);
}

void AllRecurrences(Trial& trial) {
  Recurrences(trial);
  LargeRecurrence(trial);
}

void ClipFactors(Trial& trial) {
  const Values usual = {trial.Input({3, 5}), trial.Input({})};
  for (const double max_norm : {0.5, 50.0}) trial.Output(Build<Op::kClipFactor>(Clipping{max_norm}, usual)[0]);
  const Values large = Build<Op::kClipFactor>(Clipping{1e30}, {trial.Input({9}, -1e30F, 1e30F)});
  trial.Output(large[0]);
  trial.Output(large[1]);
  trial.Output(Build<Op::kClipFactor>(Clipping(), {usual[0], HardRows(trial), usual[1]})[1]);
}

void SgdUpdates(Trial& trial) {
  trial.Update<Op::kSgdUpdate>(Momentum(), 3, 0);
  for (const bool nesterov : {false, true}) trial.Update<Op::kSgdUpdate>(Momentum{nesterov}, 3, 1);
}

TEST(Decompositions, AgreeWithEveryFusedKernel) {
  const std::map<Op, std::function<void(Trial&)>> cases = {
      {Op::kSoftmax, Softmaxes},
      {Op::kSoftmaxGradient, Softmaxes},
      {Op::kLogSoftmax, LogSoftmaxes},
      {Op::kCrossEntropy, CrossEntropies},
      {Op::kLayerNorm, LayerNorms},
      {Op::kLayerNormGradient, LayerNorms},
      {Op::kBatchNorm, BatchNorms},
      {Op::kBatchNormGradient, BatchNorms},
      {Op::kClipFactor, ClipFactors},
      {Op::kAdamUpdate, [](Trial& trial) { trial.Update<Op::kAdamUpdate>({}, 8, 2); }},
      {Op::kSgdUpdate, SgdUpdates},
      {Op::kAttention, MaskedAttentions},
      {Op::kAttentionGradient, MaskedAttentions},
      {Op::kRecurrent, AllRecurrences},
      {Op::kRecurrentGradient, AllRecurrences},
  };
  for (const PrimitiveTraits& traits : kPrimitives) {
    if (traits.kind != PrimitiveTraits::kFused) continue;
    SCOPED_TRACE(traits.name);
    ASSERT_TRUE(cases.contains(traits.op)) << "A fused primitive needs a case here.";
    const auto results = [&](bool decomposed) {
      Trial trial;
      cases.at(traits.op)(trial);
      return trial.Run(traits.op, decomposed);
    };
    EXPECT_THAT(results(false), testing::Pointwise(testing::NanSensitiveFloatNear(2e-6F), results(true)));
  }
}

TEST(BandedBias, EqualsTheMaskThatItStandsFor) {
  Trial trial;
  std::vector<Value> errors;
  for (const Value mask : BandedMasks(trial, 101, trial.Input({4, 1, 251}))) {
    const std::optional<BandedBias> banded = AsBanded(mask);
    ASSERT_TRUE(banded);
    errors.push_back(SumAll(Cast(Not(Equal(banded->Whole(), mask)), DataType::kFloat32)));
    // A distance depends on the query in another way.
    const Value keys = Arange(mask.graph(), 251);
    EXPECT_FALSE(AsBanded(mask + Cast(keys - Unsqueeze(Slice(keys, 0, 0, 101), 1), DataType::kFloat32)));
  }
  trial.Output(errors[0] + errors[1]);
  EXPECT_EQ(trial.Run(Op::kReduce, false)[0], 0);
}

TEST(BandedBias, TakesBoundsOnADistance) {
  Trial trial;
  const Value queries = trial.Given(Tensor::FromInts({1, 1, 5, 1}, {0, 1, 2, 3, 9}));
  Graph& graph = queries.graph();
  const Value distance = queries - Arange(graph, 7);
  const Value two = graph.Int(2);
  Value errors = graph.Float(0);
  for (const Value visible : {LessEqual(graph.Int(0), distance), Less(distance, two), Less(Abs(distance), two),
                              LessEqual(Abs(distance), two), Less(two, Abs(distance))}) {
    const Value mask = Cast(visible, DataType::kFloat32);
    const std::optional<BandedBias> banded = AsBanded(mask);
    ASSERT_TRUE(banded);
    errors = errors + SumAll(Abs(banded->Whole() - mask));
  }
  trial.Output(errors);
  EXPECT_EQ(trial.Run(Op::kReduce, false)[0], 0);
}

}  // namespace
}  // namespace ontrain
