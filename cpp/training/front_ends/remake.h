#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "training/front_ends/blueprint.h"

namespace ontrain::training {

// A checkpoint keeps the decisions that it was made with: which tensors are weights, and where the head is. A session
// that meets it only after it was created may have decided otherwise, as when the rules have changed since. This keeps
// what it takes to create that session again.
class Remaker {
 public:
  // Changes the options' predicates into ones that remember their answers, since the caller's may be called only while
  // the session is created.
  explicit Remaker(TrainingOptions& options);
  // Once the session has been created.
  void ForgetPredicates();

  // The blueprint that the session would have had with `saved` as its checkpoint, with the values and the optimizer of
  // `own`. None if a weight of the file has been changed. With `follows_lora`, "all-linear" means the saved layers.
  [[nodiscard]] std::optional<Blueprint> Remake(const TrainingSpec& spec, const HostState& own, HostState saved,
                                                bool follows_lora) const;

 private:
  struct Memory;

  TrainingOptions options_;
  std::vector<std::shared_ptr<Memory>> memories_;
};

// Whether the two hold the same tensors, with the head in the same place and the same LoRA settings.
bool AreDecidedAlike(const Weights<Tensor>& own, const Weights<Tensor>& saved);

}  // namespace ontrain::training
