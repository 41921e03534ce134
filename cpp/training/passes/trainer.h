#pragma once

#include <span>
#include <vector>

#include "training/passes/gradient_store.h"
#include "training/passes/optimizer.h"
#include "training/passes/runner.h"
#include "training/trainable_model.h"

namespace ontrain::training {

// Training steps, in such an order that a failure changes nothing, or else marks the gradients as spoiled.
class Trainer {
 public:
  Trainer(TrainableModel& model, Runner& runner) : model_(model), runner_(runner), gradients_(model.parameters()) {}

  // As TrainingSession's.
  StepResult TrainStep(const Feeds& feeds, const Names& outputs, std::vector<double> totals);
  void OptimizerStep();
  double Step(std::span<const Feeds> batches);
  MemoryEstimate EstimateMemory(const Feeds& placeholders);
  std::vector<cpu::KernelTiming> Profile(const Feeds& feeds);

  [[nodiscard]] GradientStore& gradients() { return gradients_; }

 private:
  [[nodiscard]] std::vector<Update> UpdatesFrom(const GradientStore& gradients) const;

  TrainableModel& model_;
  Runner& runner_;
  GradientStore gradients_;
};

}  // namespace ontrain::training
