#include "training/passes/trainer.h"

#include <chrono>
#include <cmath>
#include <deque>
#include <utility>

#include "base/error.h"
#include "training/checked_options.h"
#include "training/passes/loss_pass.h"

namespace ontrain::training {
namespace {

using Kind = LossPass::Kind;

int64_t BytesOf(const Tensor& tensor) { return std::ssize(tensor.bytes()); }

int64_t ConstantBytes(const onnx::Model& model) {
  int64_t bytes = 0;
  for (const onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const StoredTensor& tensor : graph->initializers) bytes += BytesOf(tensor.data);
    for (const onnx::Node& node : graph->nodes) {
      if (const StoredTensor* tensor = TensorOfConstant(node)) bytes += BytesOf(tensor->data);
    }
  }
  return bytes;
}

}  // namespace

StepResult Trainer::TrainStep(const Feeds& feeds, const Names& outputs, std::vector<double> totals) {
  LossPass pass(model_, runner_, feeds, Kind::kTrain, outputs);
  if (totals.empty()) totals = pass.Counts();
  if (totals.size() != model_.options().losses.size()) {
    Fail(ErrorCode::kInvalidArgument, "There are ", totals.size(), " target totals for ",
         model_.options().losses.size(), " losses.");
  }
  for (const double total : totals) RequireNotNegative("A target total", total);
  RunState& run = model_.state().run;
  StepResult result{pass.Forward(totals, run.passes), pass.Outputs()};
  PendingStatistics statistics;
  statistics.Collect(*pass.program().executable, pass.program().notes->statistics);
  pass.Backward(gradients_);
  statistics.Commit();
  ++run.passes;
  return result;
}

std::vector<Update> Trainer::UpdatesFrom(const GradientStore& gradients) const {
  std::vector<Update> updates;
  for (size_t i = 0; i < model_.parameters().size(); ++i) {
    const TrainableModel::Bound& bound = model_.tensors()[i];
    if (const Tensor* gradient = gradients.Find(i)) updates.push_back({&bound.name, bound.tensor, gradient});
  }
  return updates;
}

void Trainer::OptimizerStep() {
  gradients_.RequireWhole();
  TrainingState& state = model_.state();
  ApplyUpdates(model_.options().optimizer, state.run.rate.value_or(0), UpdatesFrom(gradients_));
  ++state.run.step;
  ++state.version;
}

double Trainer::Step(std::span<const Feeds> batches) {
  if (batches.empty()) Fail(ErrorCode::kInvalidArgument, "A step needs at least one batch.");
  std::deque<LossPass> passes;
  std::vector<double> totals(model_.options().losses.size());
  for (const Feeds& feeds : batches) {
    const std::vector<double> counts = passes.emplace_back(model_, runner_, feeds, Kind::kTrain).Counts();
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += counts[i];
  }

  RunState& run = model_.state().run;
  const int64_t earlier_passes = gradients_.passes();
  int64_t number = run.passes;
  PendingStatistics statistics;
  double loss = 0;
  try {
    for (LossPass& pass : passes) {
      loss += pass.Forward(totals, number++);
      if (!std::isfinite(loss)) {
        Fail(ErrorCode::kNonFinite, "The loss is ", std::isnan(loss) ? "NaN" : "infinite",
             ", so the step was discarded. Check the data for NaN, lower the learning rate or set maxGradNorm.");
      }
      statistics.Collect(*pass.program().executable, pass.program().notes->statistics);
      pass.Backward(gradients_);
    }
    OptimizerStep();
  } catch (...) {
    gradients_.TakeBack(earlier_passes);
    throw;
  }
  statistics.Commit();
  run.passes = number;
  if (run.schedule) run.rate = run.schedule->RateAt(run.step);
  gradients_.ResetLazily();
  return loss;
}

MemoryEstimate Trainer::EstimateMemory(const Feeds& placeholders) {
  Feeds feeds;
  for (const auto& [name, tensor] : placeholders)
    feeds.push_back({name, Tensor::Placeholder(tensor.type(), tensor.shape())});
  Program program;
  if (model_.options().losses.empty()) {
    // As for forward and backward, from the first output.
    const Pass pass{model_.InputsIn(feeds, true), true, model_.DefaultOutputs(true, true), "", nullptr, false};
    program = runner_.Prepare(pass, [](Draft& draft, ProgramNotes&) {
      draft.goals.outputs = draft.values;
      const Value first = draft.values[0];
      if (first.is_float()) draft.goals.seeds.push_back({first, draft.Extra(DataType::kFloat32, first.shape())});
    });
  } else {
    program = LossPass(model_, runner_, feeds, Kind::kEstimate).program();
  }

  MemoryEstimate estimate;
  estimate.parameter_bytes = ConstantBytes(model_.file());
  for (const auto& [name, tensor] : model_.state().tensors) estimate.parameter_bytes += BytesOf(tensor.value);
  const int64_t copies = 1 + static_cast<int64_t>(MomentCount(model_.options().optimizer));
  for (const size_t i : program.notes->reached)
    estimate.optimizer_bytes += copies * BytesOf(model_.tensors()[i].tensor->value);
  estimate.activation_bytes = program.executable->arena_bytes();
  for (const NamedTensor& input : model_.InputsIn(feeds, true)) {
    estimate.activation_bytes += static_cast<int64_t>(input.tensor.byte_size());
  }
  estimate.total_bytes = estimate.parameter_bytes + estimate.optimizer_bytes + estimate.activation_bytes;
  return estimate;
}

std::vector<cpu::KernelTiming> Trainer::Profile(const Feeds& feeds) {
  LossPass pass(model_, runner_, feeds, Kind::kTrain);
  GradientStore gradients(model_.parameters());
  std::vector<cpu::KernelTiming> timings;
  std::deque<StateTensor> copies;
  std::vector<Update> updates;
  std::chrono::duration<double> elapsed{};
  // The first round touches the memory, which a steady step does not pay for.
  for (const bool timed : {false, true}) {
    gradients.ResetLazily();
    pass.Forward(pass.Counts(), model_.state().run.passes, timed ? &timings : nullptr);
    pass.Backward(gradients, timed ? &timings : nullptr);
    if (!timed) {
      updates = UpdatesFrom(gradients);
      for (Update& update : updates) {
        copies.emplace_back().value = update.parameter->value.Clone();
        update.parameter = &copies.back();
      }
    }
    const auto start = std::chrono::steady_clock::now();
    ApplyUpdates(model_.options().optimizer, model_.state().run.rate.value_or(0), updates);
    elapsed = std::chrono::steady_clock::now() - start;
  }
  timings.push_back({"Optimizer", "the optimizer", true, elapsed.count(), 0});
  return timings;
}

}  // namespace ontrain::training
