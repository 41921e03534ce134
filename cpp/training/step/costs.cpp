#include "training/step/costs.h"

#include <algorithm>
#include <utility>

#include "graph/cost.h"
#include "onnx/graph_tools.h"
#include "training/step/loss_pass.h"
#include "training/step/split_pass.h"
#include "training/step/update.h"
#include "training/step/update_plan.h"

namespace ontrain::training {
namespace {

using backend::KernelTiming;

int64_t BytesOf(const Tensor& tensor) { return std::ssize(tensor.bytes()); }

int64_t WeightBytes(const onnx::Model& model, const TrainingState& state) {
  int64_t bytes = 0;
  for (const onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const StoredTensor& tensor : graph->initializers) bytes += BytesOf(tensor.data);
    for (const onnx::Node& node : graph->nodes) {
      if (const StoredTensor* tensor = TensorOfConstant(node)) bytes += BytesOf(tensor->data);
    }
  }
  for (const auto& [name, tensor] : state.weights.tensors) {
    if (tensor.value) bytes += ByteCount(tensor.value->type(), tensor.value->shape());
  }
  return bytes;
}

// Without a loss, as for Forward and then Backward from the first output.
CompiledPass CompileStep(Runner& runner, const Feeds& feeds) {
  const TrainingSpec& spec = runner.spec();
  if (spec.objective) return LossPass(runner, {.feeds = feeds, .training = true, .estimates = true}).compiled();
  Pass pass{.feeds = spec.InputsIn(feeds, spec.training), .training = true, .cached = false};
  return *SplitPass::Prepare(runner, pass, {{spec.training.predictions[0]}, {}});
}

// A state whose parameters are copies, and which has no moments.
TrainingState ScratchState(const TrainingState& state, const ByName<StoredGradient>& gradients, backend::Job& job) {
  TrainingState scratch;
  scratch.backend = state.backend;
  scratch.optimizer.record.rate = state.optimizer.current().rate;
  for (const auto& [name, gradient] : gradients) {
    const backend::Handle& value = state.weights.tensors.at(name).value;
    job.Copy(value, scratch.weights.tensors[name].value = state.backend->Allocate(value->type(), value->shape()));
  }
  return scratch;
}

// An update is several kernels, or hundreds on a back end that decomposes it.
std::vector<KernelTiming> WithOneOptimizerEntry(std::vector<KernelTiming> timings) {
  KernelTiming optimizer{.kernel = "Optimizer", .origin = kOptimizerOrigin, .backward = true};
  for (; !timings.empty() && timings.back().origin == kOptimizerOrigin; timings.pop_back())
    optimizer.seconds += timings.back().seconds;
  timings.push_back(std::move(optimizer));
  return timings;
}

}  // namespace

MemoryEstimate EstimateMemory(Runner& runner, const Feeds& placeholders) {
  Feeds feeds;
  for (const auto& [name, tensor] : placeholders)
    feeds.push_back({name, Tensor::Placeholder(tensor.type(), tensor.shape())});
  const CompiledPass step = CompileStep(runner, feeds);

  MemoryEstimate estimate{.parameter_bytes = WeightBytes(*runner.spec().file, runner.state())};
  estimate.optimizer_bytes = GradientBytes(runner.spec(), step.plan->plan(), runner.spec().optimizer.copies());
  for (const Slot& slot : step.plan->plan().signature.slots) {
    if (slot.role == Slot::Role::kFeed) estimate.activation_bytes += ByteCount(slot.type, slot.shape);
  }
  estimate.activation_bytes += std::max(step.plan->arena_bytes(), step.update ? step.update->arena_bytes() : 0);
  estimate.total_bytes = estimate.parameter_bytes + estimate.optimizer_bytes + estimate.activation_bytes;
  return estimate;
}

bool IsFrozenPartCostly(Runner& runner, const Feeds& feeds) {
  // What keeping the outputs costs, in the time of a multiply-add: a call, and hashing and copying each example.
  constexpr double kPerBatch = 1e6;
  constexpr double kPerExample = 3e4;
  constexpr double kPerByte = 8;
  const TrainingSpec& spec = runner.spec();
  Pass pass{.feeds = spec.InputsIn(feeds, spec.training), .training = true};
  const std::shared_ptr<const CompiledPass> compiled = runner.PrepareValues(pass, spec.frozen_outputs);
  const Plan& plan = compiled->plan->plan();
  double gain = -kPerBatch;
  for (const Instruction& instruction : plan.instructions)
    gain += TermsPerOutput(instruction) * static_cast<double>(instruction.outputs[0].size());
  for (const NamedTensor& feed : pass.feeds) gain -= kPerByte * static_cast<double>(BytesOf(feed.tensor));
  for (const View& output : plan.outputs) gain -= kPerByte * static_cast<double>(ByteCount(output.type, output.shape));
  return plan.outputs[0].rank() > 0 && gain > kPerExample * static_cast<double>(plan.outputs[0].shape[0]);
}

backend::Pending<std::vector<KernelTiming>> Profile(Trainer& trainer, const Feeds& feeds) {
  Runner& runner = trainer.runner();
  LossPass pass(runner, {.feeds = feeds, .training = true});
  backend::Job job;
  Run run = pass.Bind({.totals = pass.Counts(), .number = runner.state().progress.passes});
  trainer.StageStatistics().Bind(job, run);
  GradientStore gradients;
  const auto add_pass = [&] {
    job.Run(run);
    Accumulation accumulation(gradients, runner);
    accumulation.AddBackward(job, run);
    return accumulation.reached();
  };

  // The first round touches the memory, which a steady step does not pay for.
  const ByName<StoredGradient> reached = add_pass();
  TrainingState scratch = ScratchState(runner.state(), reached, job);
  const Update update(runner, scratch, reached, job);
  update.AddTo(job);
  job.StartTiming();
  add_pass();
  update.AddTo(job);
  return runner.Submit<std::vector<KernelTiming>>(std::move(job), [](backend::Outcome& outcome) {
    outcome.ThrowIfFailed();
    return WithOneOptimizerEntry(std::move(outcome.timings));
  });
}

}  // namespace ontrain::training
