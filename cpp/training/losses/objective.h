#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "training/losses/observations.h"
#include "training/step/draft.h"
#include "training/step/pass.h"

namespace ontrain::training {

struct ObjectiveRequest {
  // What the caller gave, targets included.
  const Feeds& feeds;
  bool training = false;
  bool accuracy = false;
  // The plan is only for estimating memory. The feeds have no data, and targets may be missing.
  bool estimates = false;
  // Values of the model that the caller wants beside the loss. The plan has them as outputs of these names.
  Names outputs{};
  // For an evaluation. They have passed RequireMetrics.
  Names metrics{};
  // As in Pass.
  bool current_weights = false;
};

// One batch's targets for one term, checked and laid out before anything runs, so that a bad one changes nothing.
struct Targets {
  // For the arguments that the term has added to the draft.
  Feeds arguments;
  // What a mean divides by, and what accuracy is a share of.
  double count = 0;
  int64_t predictions = 0;
};

// One of the weighted losses that an objective adds up.
struct LossTerm {
  // What is kept with the plan.
  struct Record {
    std::function<Targets(const Feeds& feeds)> read_targets;
    // What an error says that the term scores, such as `the output "logits"`.
    std::string subject;
    double weight = 1;
    // The sum is divided by the count of all the batches of a step.
    bool mean = true;
    // Set by the pass: whether the term gave `correct`.
    bool has_accuracy = false;
    // Likewise, the names of its observations.
    Names observed{};
  };

  Record record;
  // Of rank 0: the sum over the targets, times the term's LossScale.
  Value sum;
  // Of rank 0, if accuracy was asked for and the term has one: the number of right predictions.
  Value correct{};
  std::vector<Observation> observations{};
};

// The argument that weighs a term and makes it a mean. `term` is its position in what Objective::Build gives.
Value LossScale(Draft& draft, size_t term);

// What training minimises. It applies the model as often as it likes.
class Objective {
 public:
  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  // Equal exactly when the objectives are. Saved runs hold this text.
  [[nodiscard]] virtual std::string Describe() const = 0;
  // The feeds that it reads beside the model's inputs.
  [[nodiscard]] virtual Names TargetNames() const = 0;

  // The nested feeds that it applies the model to. "" stands for the feeds themselves.
  [[nodiscard]] virtual Names Parts() const { return {""}; }

  // Fails, with the reason, unless its terms can make the observations that these metrics need.
  virtual void RequireMetrics(const Names& metrics) const {
    if (!metrics.empty()) Fail(ErrorCode::kInvalidArgument, "The loss ", Describe(), " has no metrics.");
  }

  // For each batch: checks the feeds, gives the pass those that the model is applied to, and adds to the pass's key
  // whatever else Build looks at.
  virtual void Read(const TrainingSpec& spec, const ObjectiveRequest& request, Pass& pass) const = 0;
  // For each new plan: applies the model, adds the terms and the request's outputs and, for training, seeds gradients.
  virtual std::vector<LossTerm> Build(const TrainingSpec& spec, const ObjectiveRequest& request,
                                      Draft& draft) const = 0;
};

}  // namespace ontrain::training
