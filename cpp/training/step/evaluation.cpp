#include "training/step/evaluation.h"

#include <utility>

#include "training/step/loss_pass.h"

namespace ontrain::training {

backend::Pending<StepResult> EvalStep(Runner& runner, const Feeds& feeds, const Names& outputs) {
  LossPass pass(runner, {.feeds = feeds, .outputs = outputs});
  backend::Job job;
  job.Run(pass.Bind({.totals = pass.Counts()}));
  auto finish = [terms = pass.DownloadTerms(job), values = Downloads(job, outputs)](backend::Outcome& outcome) mutable {
    return StepResult{SumOfTerms(outcome, terms), values.Take(outcome)};
  };
  return runner.Submit<StepResult>(std::move(job), std::move(finish));
}

backend::Pending<EvaluationSums> Evaluate(Runner& runner, const Feeds& feeds, const Names& metrics,
                                          bool current_weights) {
  LossPass pass(runner, {.feeds = feeds, .accuracy = true, .metrics = metrics, .current_weights = current_weights});
  backend::Job job;
  job.Run(pass.Bind({}));
  EvaluationSums sums = pass.EmptySums();
  const size_t correct = sums.has_accuracy ? LossPass::DownloadCorrect(job) : 0;
  auto finish = [sums = std::move(sums), correct, terms = pass.DownloadTerms(job),
                 observations = pass.DownloadObservations(job)](backend::Outcome& outcome) mutable {
    for (size_t i = 0; i < terms.size(); ++i) sums.losses[i].sum = SumOfTerms(outcome, {&terms[i], 1});
    if (sums.has_accuracy) sums.correct = *outcome.Take(correct).data<int64_t>();
    for (size_t i = 0; i < observations.size(); ++i) sums.observations[i].tensor = outcome.Take(observations[i]);
    return std::move(sums);
  };
  return runner.Submit<EvaluationSums>(std::move(job), std::move(finish));
}

}  // namespace ontrain::training
