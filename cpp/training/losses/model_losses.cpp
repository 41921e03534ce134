#include "training/losses/model_losses.h"

#include <algorithm>

#include "base/error.h"

namespace ontrain::training {
namespace {

// Null for a loss that has none, and for an estimate that leaves it out.
const Tensor* FindTarget(const Loss& loss, const Feeds& feeds) {
  return loss.rule->targets != TargetKind::kNone ? FindTensor(feeds, loss.options.target) : nullptr;
}

// Logits that the caller asks for are computed whole anyway.
int64_t PickedRows(const Loss& loss, const ModelForm& form, const ObjectiveRequest& request) {
  if (loss.rule->targets != TargetKind::kNextTokens || Contains(request.outputs, loss.OutputIn(*form.model))) return 0;
  const Tensor* target = FindTarget(loss, request.feeds);
  const Tensor* tokens = target != nullptr ? target : FindTensor(request.feeds, "input_ids");
  return tokens != nullptr ? RowsToPick(loss.options, *tokens, FindTensor(request.feeds, form.inputs.MaskName())) : 0;
}

int64_t BatchSize(const ModelForm& form, const lowering::Bindings& inputs) {
  const ModelInputs::Input* lead = form.inputs.Lead();
  const auto found = lead != nullptr ? inputs.find(lead->name) : inputs.end();
  const int axis = lead != nullptr ? lead->batch_axis.value_or(0) : 0;
  return found != inputs.end() && found->second.rank() > axis ? found->second.dim(axis) : 1;
}

LossTerm AddTerm(Draft& draft, const std::string& mask, const LossRequest& request) {
  const Loss& loss = request.loss;
  if (!request.output.is_float()) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", loss.rule->name, " needs a float output, but \"",
         request.output_name, "\" is ", NameOf(request.output.type()),
         ". Name the scores that it comes from as the loss's `output`.");
  }
  draft.graph().BeginOrigin(Text("the ", loss.rule->name, " loss"));
  LossGraph added = loss.rule->add(draft, request);
  added.layout.arguments = request.arguments;
  added.layout.shifts = loss.rule->targets == TargetKind::kNextTokens;
  const auto read = [&loss, mask, layout = std::move(added.layout)](const Feeds& feeds) {
    return ReadTargets(loss.options, layout, FindTarget(loss, feeds), FindTensor(feeds, mask));
  };
  return {{.read_targets = read,
           .subject = Text("the output \"", request.output_name, "\""),
           .weight = loss.options.weight,
           .mean = loss.options.reduction == LossReduction::kMean},
          added.sum,
          added.correct,
          std::move(added.observations)};
}

}  // namespace

std::string ModelLosses::Describe() const {
  std::string text;
  for (const Loss& loss : losses_) text += Text(text.empty() ? "" : " + ", loss.Describe());
  return text;
}

Names ModelLosses::TargetNames() const {
  Names names;
  for (const Loss& loss : losses_) {
    if (loss.rule->targets != TargetKind::kNone) names.push_back(loss.options.target);
  }
  return names;
}

const Loss* ModelLosses::Classification() const {
  const auto found = std::ranges::find_if(losses_, [](const Loss& loss) { return loss.rule->has_accuracy(); });
  return found != losses_.end() ? &*found : nullptr;
}

const Loss* ModelLosses::Regression() const {
  const auto found =
      std::ranges::find_if(losses_, [](const Loss& loss) { return loss.rule->targets == TargetKind::kValues; });
  return found != losses_.end() ? &*found : nullptr;
}

void ModelLosses::RequireMetrics(const Names& metrics) const {
  const Loss* classification = Classification();
  const TargetKind kind = classification != nullptr ? classification->rule->targets : TargetKind::kNone;
  for (const std::string& metric : metrics) {
    const auto require = [&](bool holds, const char* losses) {
      if (holds) return;
      Fail(ErrorCode::kInvalidArgument, "The metric \"", metric, "\" needs the loss ", losses, ", but the session has ",
           Describe(), losses_.size() > 1 ? ". Only the first that classifies counts." : ".");
    };
    const WantedObservations wanted = ObservationsFor({metric});
    require(!wanted.values || Regression() != nullptr, "mse, l1 or huber");
    require(!wanted.logits || kind == TargetKind::kClasses || kind == TargetKind::kBinary,
            "crossEntropy or bceWithLogits");
    require(!wanted.log_loss || kind == TargetKind::kClasses || kind == TargetKind::kNextTokens,
            "crossEntropy or causalLm");
    require(!wanted.labels || kind != TargetKind::kNone, "crossEntropy, causalLm or bceWithLogits");
  }
}

void ModelLosses::Read(const TrainingSpec& spec, const ObjectiveRequest& request, Pass& pass) const {
  const ModelForm& form = spec.form(request.training);
  pass.feeds = spec.InputsIn(request.feeds, form);
  for (const Loss& loss : losses_) {
    if (loss.rule->targets == TargetKind::kNone) continue;
    if (const Tensor* target = FindTarget(loss, request.feeds)) {
      pass.key.Add(target->shape()).Add(Shape{PickedRows(loss, form, request)});
    } else if (!request.estimates) {
      Fail(ErrorCode::kInvalidArgument, "The feeds lack \"", loss.options.target, "\", the target of the loss ",
           loss.rule->name, ".");
    }
  }
}

std::vector<LossTerm> ModelLosses::Build(const TrainingSpec& spec, const ObjectiveRequest& request,
                                         Draft& draft) const {
  const ModelForm& form = spec.form(request.training);
  Names wanted;
  for (const Loss& loss : losses_) wanted.push_back(loss.ScoredIn(*form.model));
  wanted.insert(wanted.end(), request.outputs.begin(), request.outputs.end());
  const lowering::Bindings inputs = draft.Inputs();
  const std::vector<Value> values = draft.Apply(inputs, wanted);
  for (size_t i = losses_.size(); i < wanted.size(); ++i) draft.Output(wanted[i], values[i]);

  const WantedObservations all = ObservationsFor(request.metrics);
  std::vector<LossTerm> terms;
  for (size_t i = 0; i < losses_.size(); ++i) {
    const Tensor* target = FindTarget(losses_[i], request.feeds);
    const bool classifies = &losses_[i] == Classification();
    WantedObservations own = classifies ? all : WantedObservations();
    own.values = all.values && &losses_[i] == Regression();
    terms.push_back(AddTerm(draft, form.inputs.MaskName(),
                            {.loss = losses_[i],
                             .output = values[i],
                             .output_name = losses_[i].OutputIn(*form.model),
                             .scale = LossScale(draft, i),
                             .arguments = {i},
                             .target_shape = target != nullptr ? &target->shape() : nullptr,
                             .batch_size = BatchSize(form, inputs),
                             .picked_rows = PickedRows(losses_[i], form, request),
                             .gradient = request.training,
                             .accuracy = request.accuracy && classifies,
                             .wanted = own}));
  }
  return terms;
}

}  // namespace ontrain::training
