#include "training/step/trainer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "training/step/diagnosis.h"
#include "training/step/loss_pass.h"
#include "training/step/update.h"

namespace ontrain::training {

using backend::Outcome;
using OnFailure = Accumulation::OnFailure;

int64_t Trainer::NextNumber(bool aside) {
  const int64_t passes = state_.progress.passes;
  return aside ? std::bit_cast<int64_t>(MixKey(MixKey(passes, "aside"), passes_aside_++)) : passes;
}

backend::Pending<StepResult> Trainer::TrainStep(const Feeds& feeds, const Names& outputs, std::vector<double> totals,
                                                bool aside) {
  LossPass pass(runner_, {.feeds = feeds, .training = true, .outputs = outputs});
  const size_t term_count = pass.compiled().terms.size();
  if (totals.empty()) totals = pass.Counts();
  if (totals.size() != term_count) {
    Fail(ErrorCode::kInvalidArgument, "There are ", totals.size(), " target totals for ", term_count, " losses.");
  }
  for (const double total : totals) RequireRange("A target total", total, Range::kNotNegative);

  backend::Job job;
  StagedStatistics statistics = StageStatistics();
  Accumulation accumulation(gradients_, runner_);
  const int64_t number = NextNumber(aside);
  Run run = pass.Bind({.totals = totals, .number = number});
  statistics.Bind(job, run);
  job.Run(run);
  std::vector<size_t> terms = pass.DownloadTerms(job);
  Downloads values(job, outputs);
  accumulation.AddBackward(job, std::move(run));
  if (!aside) statistics.AddCommit(job);

  auto finish = [this, aside, number, accumulation = std::move(accumulation), terms = std::move(terms),
                 values = std::move(values), batch = feeds](Outcome& outcome) mutable {
    accumulation.Finish(outcome, OnFailure::kRefuse);
    const double loss = SumOfTerms(outcome, terms);
    gradients_.Remember({std::move(batch), number, loss});
    if (!aside) ++state_.progress.passes;
    return StepResult{loss, values.Take(outcome)};
  };
  return runner_.Submit<StepResult>(std::move(job), std::move(finish));
}

backend::Pending<void> Trainer::OptimizerStep() {
  gradients_.RequireWhole();
  backend::Job job;
  Update update(runner_, state_, gradients_.reached(), job);
  update.AddTo(job);
  return runner_.Submit<void>(std::move(job), [update = std::move(update)](Outcome& outcome) mutable {
    outcome.ThrowIfFailed();
    update.Commit();
  });
}

backend::Pending<double> Trainer::Step(std::span<const Feeds> batches, const StepOptions& options) {
  RequireRange("The scale of the rate", options.rate_scale, Range::kNotNegative);
  RequireRange("proximal", options.proximal.value_or(0), Range::kNotNegative);
  if (batches.empty()) Fail(ErrorCode::kInvalidArgument, "A step needs at least one batch.");
  std::vector<LossPass> passes;
  std::vector<double> totals;
  for (const Feeds& feeds : batches) {
    const std::vector<double> counts =
        passes.emplace_back(runner_, ObjectiveRequest{.feeds = feeds, .training = true}).Counts();
    totals.resize(counts.size());
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += counts[i];
  }
  counted_targets_ = std::any_of(totals.begin(), totals.end(), [](double total) { return total > 0; });

  backend::Job job;
  StagedStatistics statistics = StageStatistics();
  Accumulation accumulation(gradients_, runner_);
  accumulation.RequireWhole();
  std::vector<std::vector<size_t>> terms;
  int64_t number = state_.progress.passes;
  for (LossPass& pass : passes) {
    Run run = pass.Bind({.totals = totals, .number = number++, .requires_finite = true});
    statistics.Bind(job, run);
    job.Run(run);
    terms.push_back(pass.DownloadTerms(job));
    accumulation.AddBackward(job, std::move(run));
  }
  Update update(runner_, state_, accumulation.reached(), job, options);
  update.AddTo(job);
  statistics.AddCommit(job);

  auto finish = [this, number, accumulation = std::move(accumulation), update = std::move(update),
                 terms = std::move(terms)](Outcome& outcome) mutable {
    accumulation.Finish(outcome, OnFailure::kDiscard);
    gradients_.ResetLazily();
    update.Commit();
    state_.progress.passes = number;
    OptimizerRecord& optimizer = state_.optimizer.current();
    if (optimizer.schedule) optimizer.rate = optimizer.schedule->RateAt(optimizer.step);
    double loss = 0;
    for (const std::vector<size_t>& tickets : terms) loss += SumOfTerms(outcome, tickets);
    return loss;
  };
  return runner_.Submit<double>(std::move(job), std::move(finish));
}

backend::Pending<std::string> Trainer::FindNonFinite(std::span<const Feeds> batches) {
  const std::optional<GradientStore::Suspect>& suspect = gradients_.suspect();
  if (batches.empty() && suspect) return training::FindNonFinite(runner_, {&suspect->feeds, 1}, suspect->number);
  return training::FindNonFinite(runner_, batches, state_.progress.passes);
}

}  // namespace ontrain::training
