#include "training/step/loss_pass.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/ops.h"

namespace ontrain::training {
namespace {

// The prefix keeps these apart from the values of the model, which are outputs under their own names.
constexpr const char* kCorrect = "ontrain.correct";
constexpr const char* kRequiresFinite = "ontrain.requires_finite";
std::string TermName(size_t term) { return Text("ontrain.loss ", term); }
std::string ScaleName(size_t term) { return Text("ontrain.scale ", term); }

std::string ObservationName(size_t term, size_t index) { return Text("ontrain.observation ", term, " ", index); }

// Whether to check is an argument, so that Step and TrainStep share their plans.
Value Checked(Value loss, Value requires_finite) {
  const FiniteCheck check{{"The loss"},
                          " is not finite, so the step was discarded. Check the data for NaN, lower the learning rate "
                          "or set maxGradNorm."};
  return Build<Op::kCheckFinite>(check, {Unsqueeze(Select(requires_finite, loss, FullLike(loss, 0)), 0), loss})[0];
}

void AddObjective(const TrainingSpec& spec, const ObjectiveRequest& request, Draft& draft, CompiledPass& compiled) {
  const Value requires_finite = draft.Argument(kRequiresFinite, DataType::kBool, {});
  Value correct;
  for (LossTerm& term : spec.objective->Build(spec, request, draft)) {
    draft.Output(TermName(compiled.terms.size()), request.training ? Checked(term.sum, requires_finite) : term.sum);
    if (term.correct) correct = correct ? correct + term.correct : term.correct;
    term.record.has_accuracy = static_cast<bool>(term.correct);
    for (const auto& [name, value] : term.observations) {
      draft.Output(ObservationName(compiled.terms.size(), term.record.observed.size()), value);
      term.record.observed.emplace_back(name);
    }
    compiled.terms.push_back(std::move(term.record));
  }
  if (correct) draft.Output(kCorrect, correct);
}

// A session with nothing to train may still measure its loss.
void RequireGradient(const CompiledPass& compiled) {
  const std::vector<Slot>& slots = compiled.plan->plan().signature.slots;
  const auto is_gradient = [](const Slot& slot) { return slot.role == Slot::Role::kGradient; };
  if (compiled.update || std::none_of(slots.begin(), slots.end(), is_gradient)) return;
  Fail(ErrorCode::kInvalidArgument, "No gradient reaches a trainable parameter from ", compiled.terms[0].subject,
       ", so nothing would be learned. Have the loss score another output, or choose other `trainable` parameters.");
}

}  // namespace

void RequireObjective(const TrainingSpec& spec) {
  if (spec.objective) return;
  Fail(ErrorCode::kInvalidArgument,
       "The session has no loss. Create it with `loss`, or use predict, forward and backward.");
}

Value LossScale(Draft& draft, size_t term) { return draft.Argument(ScaleName(term), DataType::kFloat32, {}); }

LossPass::LossPass(Runner& runner, const ObjectiveRequest& request, bool probed) : runner_(runner) {
  const TrainingSpec& spec = runner.spec();
  RequireObjective(spec);
  pass_.training = request.training;
  pass_.probed = probed;
  pass_.cached = !request.estimates;
  pass_.key = PlanKey(request.accuracy ? "loss and accuracy" : "loss").Add(request.outputs).Add(request.metrics);
  pass_.current_weights = request.current_weights;
  spec.objective->RequireMetrics(request.metrics);
  spec.objective->Read(spec, request, pass_);
  compiled_ = runner.Prepare(
      pass_, [&](Draft& draft, CompiledPass& compiled) { AddObjective(spec, request, draft, compiled); });
  if (request.estimates) return;
  RequireGradient(*compiled_);
  for (const LossTerm::Record& term : compiled_->terms) targets_.push_back(term.read_targets(request.feeds));
}

std::vector<double> LossPass::Counts() const {
  std::vector<double> counts;
  for (const Targets& targets : targets_) counts.push_back(targets.count);
  return counts;
}

Run LossPass::Bind(const Options& options) {
  pass_.number = options.number;
  pass_.arguments = {{kRequiresFinite, Tensor::FromInts({}, {options.requires_finite ? 1 : 0}, DataType::kBool)}};
  for (size_t i = 0; i < targets_.size(); ++i) {
    const LossTerm::Record& term = compiled_->terms[i];
    double scale = options.totals.empty() ? 1 : term.weight;
    if (!options.totals.empty() && term.mean) scale = options.totals[i] > 0 ? scale / options.totals[i] : 0;
    pass_.arguments.push_back({ScaleName(i), Tensor::FromFloats({}, {static_cast<float>(scale)})});
    pass_.arguments.insert(pass_.arguments.end(), targets_[i].arguments.begin(), targets_[i].arguments.end());
  }
  return runner_.Bind(compiled_->plan, pass_);
}

std::vector<size_t> LossPass::DownloadTerms(backend::Job& job) const {
  std::vector<size_t> tickets;
  for (size_t i = 0; i < targets_.size(); ++i) tickets.push_back(job.DownloadOutput(TermName(i)));
  return tickets;
}

size_t LossPass::DownloadCorrect(backend::Job& job) { return job.DownloadOutput(kCorrect); }

std::vector<size_t> LossPass::DownloadObservations(backend::Job& job) const {
  std::vector<size_t> tickets;
  for (size_t i = 0; i < targets_.size(); ++i) {
    for (size_t index = 0; index < compiled_->terms[i].observed.size(); ++index) {
      tickets.push_back(job.DownloadOutput(ObservationName(i, index)));
    }
  }
  return tickets;
}

EvaluationSums LossPass::EmptySums() const {
  EvaluationSums sums;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const LossTerm::Record& term = compiled_->terms[i];
    sums.losses.push_back({.count = targets_[i].count, .weight = term.weight, .mean = term.mean});
    for (const std::string& name : term.observed) sums.observations.push_back({name, {}});
    sums.has_accuracy = sums.has_accuracy || term.has_accuracy;
    if (term.has_accuracy) sums.counted += targets_[i].predictions;
  }
  return sums;
}

double SumOfTerms(backend::Outcome& outcome, std::span<const size_t> tickets) {
  double sum = 0;
  for (const size_t ticket : tickets) sum += *outcome.Take(ticket).data<float>();
  return sum;
}

}  // namespace ontrain::training
