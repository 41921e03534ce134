#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "training/spec/settings.h"

namespace ontrain::training {

inline constexpr double kDefaultLearningRate = 1e-3;

struct OptimizerSpec;

// The tensors that an optimizer keeps for each parameter. They have its shape, and start as zeros.
struct MomentLayout {
  // Checkpoints store this. Optimizers of one kind can take over each other's moments.
  const char* kind;
  size_t count;
};

// What one update of one parameter goes by.
struct UpdateSettings {
  double rate = 0;
  double weight_decay = 0;
  // The first has 1.
  int64_t step = 1;
  // Only the rows that were looked up change.
  bool by_rows = false;
};

// One kind of optimizer.
struct OptimizerRule {
  const char* name;
  double default_weight_decay;
  std::vector<Setting> settings;
  MomentLayout (*moments)(const OptimizerSpec& optimizer);
  // The numbers of a parameter's update. They reach the device in a tensor, so that a new rate or step needs no new
  // plan.
  std::vector<double> (*coefficients)(const OptimizerSpec& optimizer, const UpdateSettings& update);
  // The new weights and moments of all parameters. graph/updates.h has the layout, and helps to write this.
  std::vector<Value> (*update)(const OptimizerSpec& optimizer, const std::vector<Value>& operands);
  // Fails on settings that contradict one another.
  void (*check)(const OptimizerSpec& optimizer) = nullptr;
};

std::span<const OptimizerRule> OptimizerRules();

// An optimizer with its checked settings.
struct OptimizerSpec {
  struct Override {
    std::optional<double> rate_scale;
    std::optional<double> weight_decay;
  };

  [[nodiscard]] double operator[](const char* setting) const { return settings.at(setting); }
  [[nodiscard]] MomentLayout moments() const { return rule->moments(*this); }
  // The tensors of a parameter's size that it keeps: the moments, the average and the anchor.
  [[nodiscard]] int64_t copies() const {
    return static_cast<int64_t>(moments().count) + (ema ? 1 : 0) + (proximal != 0 ? 1 : 0);
  }
  [[nodiscard]] double WeightDecayOf(const std::string& parameter) const;
  // Whether an update leaves a weight as it is if its gradient is zero.
  [[nodiscard]] bool NeedsGradientToMove(const std::string& parameter) const {
    return moments().count == 0 && WeightDecayOf(parameter) == 0 && proximal == 0;
  }
  [[nodiscard]] std::vector<double> CoefficientsOf(const std::string& parameter, double rate, int64_t step,
                                                   bool by_rows) const;
  // Equal exactly when the settings are. Saved runs hold this text.
  [[nodiscard]] std::string Describe() const;

  const OptimizerRule* rule = nullptr;
  // None to go on at a checkpoint's.
  std::optional<double> learning_rate;
  double weight_decay = 0;
  std::optional<double> max_grad_norm;
  SettingValues settings;
  std::optional<double> ema;
  bool sparse = false;
  double proximal = 0;
  // What the groups say of each parameter that they match.
  std::map<std::string, Override> overrides{};
};

}  // namespace ontrain::training
