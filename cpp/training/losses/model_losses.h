#pragma once

#include <utility>
#include <vector>

#include "training/losses/losses.h"
#include "training/losses/objective.h"

namespace ontrain::training {

// The usual objective: the model is applied once, and each loss scores one of its values.
class ModelLosses final : public Objective {
 public:
  explicit ModelLosses(std::vector<Loss> losses) : losses_(std::move(losses)) {}

  [[nodiscard]] std::string Describe() const override;
  [[nodiscard]] Names TargetNames() const override;
  void RequireMetrics(const Names& metrics) const override;
  void Read(const TrainingSpec& spec, const ObjectiveRequest& request, Pass& pass) const override;
  std::vector<LossTerm> Build(const TrainingSpec& spec, const ObjectiveRequest& request, Draft& draft) const override;

 private:
  // The first loss that has classes or binary targets, and the first with values. Each may be null.
  [[nodiscard]] const Loss* Classification() const;
  [[nodiscard]] const Loss* Regression() const;

  std::vector<Loss> losses_;
};

}  // namespace ontrain::training
