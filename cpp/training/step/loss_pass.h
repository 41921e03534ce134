#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "training/losses/objective.h"
#include "training/step/runner.h"

namespace ontrain::training {

// One batch with the session's objective: checked, compiled and ready to run.
class LossPass {
 public:
  // `probed` is as in Pass.
  LossPass(Runner& runner, const ObjectiveRequest& request, bool probed = false);

  // What each term's mean divides by, for this batch alone.
  [[nodiscard]] std::vector<double> Counts() const;
  [[nodiscard]] const CompiledPass& compiled() const { return *compiled_; }

  struct Options {
    // What each term's mean divides by. Without them the terms are plain sums, with no weights.
    std::span<const double> totals{};
    // As in Pass.
    int64_t number = 0;
    // The run fails with kNonFinite, before its backward half, if the loss is not finite.
    bool requires_finite = false;
  };
  Run Bind(const Options& options);

  // After the forward half has been added to the job. These give tickets.
  std::vector<size_t> DownloadTerms(backend::Job& job) const;
  static size_t DownloadCorrect(backend::Job& job);
  std::vector<size_t> DownloadObservations(backend::Job& job) const;
  // The terms' sums and the number of right predictions are left at zero, and the observations without tensors.
  [[nodiscard]] EvaluationSums EmptySums() const;

 private:
  Runner& runner_;
  Pass pass_;
  std::shared_ptr<const CompiledPass> compiled_;
  std::vector<Targets> targets_;
};

// Fails if the session has no loss.
void RequireObjective(const TrainingSpec& spec);

// The loss: the sum of the terms with these tickets.
double SumOfTerms(backend::Outcome& outcome, std::span<const size_t> tickets);

}  // namespace ontrain::training
