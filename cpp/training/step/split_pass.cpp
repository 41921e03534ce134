#include "training/step/split_pass.h"

#include <utility>

#include "base/error.h"

namespace ontrain::training {
namespace {

// Before the name of an output or an input: the argument, or the output, that is its gradient.
constexpr const char* kGradientOf = "ontrain.gradient of ";

}  // namespace

std::shared_ptr<const CompiledPass> SplitPass::Prepare(Runner& runner, Pass& pass, const Request& request) {
  pass.key = PlanKey("split").Add(request.seeded_outputs).Add(request.inputs);
  return runner.Prepare(pass, [&](Draft& draft, CompiledPass&) {
    const Names& outputs = runner.spec().training.predictions;
    const lowering::Bindings inputs = draft.Inputs();
    const std::vector<Value> values = draft.Apply(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      draft.Output(outputs[i], values[i]);
      if (!values[i].is_float() || !Contains(request.seeded_outputs, outputs[i])) continue;
      draft.Seed(values[i], draft.Argument(kGradientOf + outputs[i], DataType::kFloat32, values[i].shape()));
    }
    for (const std::string& name : request.inputs) {
      if (inputs.contains(name)) draft.OutputGradient(kGradientOf + name, inputs.at(name));
    }
  });
}

backend::Pending<Feeds> SplitPass::Forward(const Feeds& feeds, bool aside) {
  const TrainingSpec& spec = runner_.spec();
  TrainingState& state = runner_.state();
  Open open{
      .pass = {.feeds = spec.InputsIn(feeds, spec.training), .training = true, .number = trainer_.NextNumber(aside)},
      .revision = state.revision,
      .ambiguous = open_ && open_->revision == state.revision};
  // Backward reads them, by when the caller may have changed its own.
  for (NamedTensor& feed : open.pass.feeds) feed.tensor = feed.tensor.Clone();
  open.compiled = Prepare(runner_, open.pass, last_request_.value_or(Request{{spec.training.predictions[0]}, {}}));

  backend::Job job;
  StagedStatistics statistics = trainer_.StageStatistics();
  Run run = runner_.Bind(open.compiled->plan, open.pass);
  open.arena_uses = runner_.arena_uses();
  statistics.Bind(job, run);
  job.Run(std::move(run));
  Downloads outputs(job, spec.training.predictions);
  if (!aside) statistics.AddCommit(job);

  auto finish = [this, aside, open = std::move(open), outputs = std::move(outputs)](backend::Outcome& outcome) mutable {
    Feeds values = outputs.Take(outcome);
    if (!aside) ++runner_.state().progress.passes;
    open_ = std::move(open);
    return values;
  };
  return runner_.Submit<Feeds>(std::move(job), std::move(finish));
}

SplitPass::Request SplitPass::Check(const Feeds& output_gradients, const Names& inputs) const {
  const Names& outputs = runner_.spec().training.predictions;
  if (output_gradients.empty())
    Fail(ErrorCode::kInvalidArgument, "backward needs the gradient of one of ", Quoted(outputs), ".");
  for (const auto& [name, gradient] : output_gradients) {
    if (!Contains(outputs, name)) {
      Fail(ErrorCode::kInvalidArgument, "The model has no output \"", name, "\". Its outputs are ", Quoted(outputs),
           ".");
    }
    const Plan& plan = open_->compiled->plan->plan();
    const View& output = plan.outputs[plan.signature.OutputIndex(name)];
    if (output.type != DataType::kFloat32 || gradient.type() != output.type || !gradient.has_data() ||
        gradient.shape() != output.shape) {
      Fail(ErrorCode::kInvalidArgument, "The output \"", name, "\" is ", NameOf(output.type), " ", output.shape,
           ", but its gradient is ", NameOf(gradient.type()), " ", gradient.shape(),
           ". Both must be float32, of one shape.");
    }
  }
  for (const std::string& name : inputs) {
    const Tensor* input = FindTensor(open_->pass.feeds, name);
    if (input != nullptr && input->type() == DataType::kFloat32) continue;
    Fail(ErrorCode::kInvalidArgument, "\"", name, "\" has no gradient: it is not a float input of the forward pass.");
  }
  Request request{outputs, inputs};
  std::erase_if(request.seeded_outputs,
                [&](const auto& name) { return FindTensor(output_gradients, name) == nullptr; });
  return request;
}

backend::Pending<Feeds> SplitPass::Backward(const Feeds& output_gradients, const Names& inputs) {
  if (!open_) Fail(ErrorCode::kInvalidArgument, "backward needs a forward pass before it, and consumes that pass.");
  if (open_->ambiguous || open_->revision != runner_.state().revision) {
    const bool ambiguous = std::exchange(open_, std::nullopt)->ambiguous;
    Fail(ErrorCode::kInvalidArgument,
         ambiguous ? "forward was called twice without backward, so these gradients could be of either pass. Put both "
                     "in one batch, or use predict where no gradient is wanted."
                   : "The weights have changed since the forward pass.",
         " Call forward again.");
  }
  Pass pass = open_->pass;
  const std::shared_ptr<const CompiledPass> compiled =
      Prepare(runner_, pass, last_request_.emplace(Check(output_gradients, inputs)));
  for (const auto& [name, gradient] : output_gradients) pass.arguments.push_back({kGradientOf + name, gradient});
  const bool has_activations = compiled == open_->compiled && runner_.arena_uses() == open_->arena_uses;

  backend::Job job;
  Run run = runner_.Bind(compiled->plan, pass);
  if (!has_activations) {
    // Forward has counted this batch in the running averages already, so what is staged here is not committed.
    trainer_.StageStatistics().Bind(job, run);
    job.Run(run);
  }
  Accumulation accumulation(trainer_.gradients(), runner_);
  Downloads gradients = accumulation.AddBackward(job, std::move(run), inputs, kGradientOf);

  auto finish = [this, accumulation = std::move(accumulation),
                 gradients = std::move(gradients)](backend::Outcome& outcome) mutable {
    accumulation.Finish(outcome, Accumulation::OnFailure::kDiscard);
    open_.reset();
    return gradients.Take(outcome);
  };
  return runner_.Submit<Feeds>(std::move(job), std::move(finish));
}

}  // namespace ontrain::training
