#include "training/passes/loss_pass.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "training/checked_options.h"
#include "training/losses/loss.h"

namespace ontrain::training {
namespace {

const Tensor* FindTarget(const LossOptions& loss, const Feeds& feeds, bool optional) {
  if (loss.type == LossType::kOutput) return nullptr;
  const Tensor* target = FindTensor(feeds, loss.target);
  if (target == nullptr && !optional) {
    Fail(ErrorCode::kInvalidArgument, "The feeds lack \"", loss.target, "\", the target of the loss ",
         LossName(loss.type), ".");
  }
  return target;
}

size_t FirstWithAccuracy(const std::vector<LossOptions>& losses) {
  const auto found =
      std::find_if(losses.begin(), losses.end(), [](const auto& loss) { return HasAccuracy(loss.type); });
  return static_cast<size_t>(found - losses.begin());
}

}  // namespace

LossPass::LossPass(const TrainableModel& model, Runner& runner, const Feeds& feeds, Kind kind, Names outputs)
    : model_(model), runner_(runner), losses_(model.options().losses), outputs_(std::move(outputs)) {
  if (losses_.empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "The session has no loss. Create it with `loss`, or use predict, forward and backward.");
  }
  const bool estimates = kind == Kind::kEstimate;
  pass_.training = kind == Kind::kTrain || estimates;
  pass_.cached = !estimates;
  pass_.inputs = model.InputsIn(feeds, pass_.training);
  pass_.purpose = Text("loss", static_cast<int>(kind));
  const Tensor* mask = FindTensor(feeds, kAttentionMask);
  std::vector<const Tensor*> targets;
  std::vector<int64_t> picked_rows;
  for (const LossOptions& loss : losses_) {
    const std::string& output = pass_.wanted.emplace_back(model.OutputOf(loss, pass_.training));
    const Tensor* target = targets.emplace_back(FindTarget(loss, feeds, estimates));
    const Tensor* tokens = target != nullptr ? target : FindTensor(feeds, "input_ids");
    const bool picks = loss.type == LossType::kCausalLm && tokens != nullptr && !Contains(outputs_, output);
    picked_rows.push_back(picks ? RowsToPick(loss, *tokens, mask) : 0);
    if (target != nullptr) pass_.purpose += Text(target->shape(), picked_rows.back());
  }
  pass_.wanted.insert(pass_.wanted.end(), outputs_.begin(), outputs_.end());
  program_ = runner.Prepare(
      pass_, [&](Draft& draft, ProgramNotes& notes) { AddLosses(draft, notes, kind, targets, picked_rows); });
  if (estimates) return;

  const auto trains = [](const ParameterInfo& parameter) { return parameter.trainable; };
  if (pass_.training && program_.notes->reached.empty() &&
      std::any_of(model.parameters().begin(), model.parameters().end(), trains)) {
    Fail(ErrorCode::kInvalidArgument, "No gradient reaches a trainable parameter from the output \"", pass_.wanted[0],
         "\", so nothing would be learned. Choose another `output` for the loss, or other `trainable` parameters.");
  }
  for (size_t i = 0; i < losses_.size(); ++i) {
    const Targets& read = targets_.emplace_back(ReadTargets(losses_[i], program_.notes->targets[i], targets[i], mask));
    pass_.extras.insert(pass_.extras.end(), read.tensors.begin(), read.tensors.end());
  }
}

void LossPass::AddLosses(Draft& draft, ProgramNotes& notes, Kind kind, std::span<const Tensor* const> targets,
                         std::span<const int64_t> picked_rows) const {
  const ModelInputs::Input* lead = model_.inputs(pass_.training).Lead();
  const Tensor* batch = lead != nullptr ? FindTensor(pass_.inputs, lead->name) : nullptr;
  std::vector<Value>& outputs = draft.goals.outputs;
  std::vector<Value> last_outputs;
  for (size_t i = 0; i < losses_.size(); ++i) {
    LossTerm term = AddLoss(draft, {.options = losses_[i],
                                    .output = draft.values[i],
                                    .output_name = pass_.wanted[i],
                                    .target_shape = targets[i] != nullptr ? &targets[i]->shape() : nullptr,
                                    .batch_size = batch != nullptr && batch->rank() > 0 ? batch->shape()[0] : 1,
                                    .picked_rows = picked_rows[i],
                                    .gradient = pass_.training,
                                    .accuracy = kind == Kind::kEvalWithAccuracy && i == FirstWithAccuracy(losses_)});
    notes.targets.push_back(std::move(term.layout));
    outputs.push_back(term.sum);
    if (term.correct) last_outputs.push_back(term.correct);
    last_outputs.insert(last_outputs.end(), term.early.begin(), term.early.end());
  }
  outputs.insert(outputs.end(), draft.values.begin() + std::ssize(losses_), draft.values.end());
  outputs.insert(outputs.end(), last_outputs.begin(), last_outputs.end());
}

std::vector<double> LossPass::Counts() const {
  std::vector<double> counts;
  for (const Targets& targets : targets_) counts.push_back(targets.count);
  return counts;
}

double LossPass::SumOf(size_t loss) const { return *program_.executable->Output(loss).data<float>(); }

double LossPass::Forward(std::span<const double> totals, int64_t number, std::vector<cpu::KernelTiming>* timings) {
  for (size_t i = 0; i < losses_.size(); ++i) {
    double scale = losses_[i].weight;
    if (losses_[i].reduction == LossReduction::kMean) scale = totals[i] > 0 ? scale / totals[i] : 0;
    *targets_[i].tensors[0].data<float>() = static_cast<float>(scale);
  }
  pass_.number = number;
  runner_.RunForward(program_, pass_, timings);
  double loss = 0;
  for (size_t i = 0; i < losses_.size(); ++i) loss += SumOf(i);
  return loss;
}

void LossPass::Backward(GradientStore& gradients, std::vector<cpu::KernelTiming>* timings) {
  runner_.RunBackward(program_, pass_, gradients, timings);
}

EvaluationSums LossPass::Evaluate() {
  for (const Targets& targets : targets_) *targets.tensors[0].data<float>() = 1;
  runner_.RunForward(program_, pass_);
  EvaluationSums sums;
  for (size_t i = 0; i < losses_.size(); ++i) {
    sums.losses.push_back(
        {SumOf(i), targets_[i].count, losses_[i].weight, losses_[i].reduction == LossReduction::kMean});
  }
  const size_t scored = FirstWithAccuracy(losses_);
  if (scored == losses_.size()) return sums;
  sums.has_accuracy = true;
  sums.correct = *program_.executable->Output(losses_.size() + outputs_.size()).data<int64_t>();
  sums.counted = targets_[scored].predictions;
  return sums;
}

std::vector<NamedTensor> LossPass::Outputs() const { return OutputsOf(program_, outputs_, losses_.size()); }

}  // namespace ontrain::training
