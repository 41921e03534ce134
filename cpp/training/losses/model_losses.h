#pragma once

#include <vector>

#include "training/losses/losses.h"
#include "training/losses/objective.h"

namespace ontrain::training {

// The usual objective: the sum of some losses. The model is applied once to each part of the feeds that they score.
class ModelLosses final : public Objective {
 public:
  explicit ModelLosses(std::vector<Loss> losses);

  [[nodiscard]] std::string Describe() const override;
  [[nodiscard]] Names TargetNames() const override { return targets_; }
  [[nodiscard]] Names Parts() const override { return parts_; }
  void RequireMetrics(const Names& metrics) const override;
  void Read(const TrainingSpec& spec, const ObjectiveRequest& request, Pass& pass) const override;
  std::vector<LossTerm> Build(const TrainingSpec& spec, const ObjectiveRequest& request, Draft& draft) const override;

 private:
  // The model's inputs for one part of the feeds, under their names in the pass.
  [[nodiscard]] Feeds InputsOf(const std::string& part, const TrainingSpec& spec,
                               const ObjectiveRequest& request) const;

  std::vector<Loss> losses_;
  // The first of them that has an accuracy, the first with values, and the first seq2seq. Each may be null.
  const Loss* classification_ = nullptr;
  const Loss* regression_ = nullptr;
  const Loss* seq2seq_ = nullptr;
  // Those of all the losses, each once.
  Names parts_;
  Names targets_;
};

}  // namespace ontrain::training
