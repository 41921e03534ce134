#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/pending.h"
#include "training/step/gradient_store.h"
#include "training/step/runner.h"
#include "training/step/statistics.h"

namespace ontrain::training {

// Puts training calls together, each as one job. Whatever lasts is written by the job's last commands, and the host's
// counters change only once it has succeeded. So a call that fails changes nothing but, at worst, the gradients.
class Trainer {
 public:
  explicit Trainer(Runner& runner) : runner_(runner), state_(runner.state()) {}

  // As TrainingSession's.
  backend::Pending<StepResult> TrainStep(const Feeds& feeds, const Names& outputs, std::vector<double> totals,
                                         bool aside);
  backend::Pending<void> OptimizerStep();
  backend::Pending<double> Step(std::span<const Feeds> batches, const StepOptions& options);
  backend::Pending<std::string> FindNonFinite(std::span<const Feeds> batches);
  [[nodiscard]] bool counted_targets() const { return counted_targets_; }

  // The Pass::number of the next training pass. One made aside has random numbers of its own.
  int64_t NextNumber(bool aside);

  [[nodiscard]] Runner& runner() const { return runner_; }
  [[nodiscard]] GradientStore& gradients() { return gradients_; }
  [[nodiscard]] StagedStatistics StageStatistics() { return {state_, staging_buffers_}; }

 private:
  Runner& runner_;
  TrainingState& state_;
  GradientStore gradients_;
  ByName<backend::Handle> staging_buffers_;
  uint64_t passes_aside_ = 0;
  bool counted_targets_ = false;
};

}  // namespace ontrain::training
