#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "backend/job.h"
#include "training/step/row_gradient.h"
#include "training/step/runner.h"

namespace ontrain::training {

// The sum of its two parts, either of which may be absent.
struct StoredGradient {
  backend::Handle dense;
  RowGradient<backend::Handle> sparse;
};

// The gradients that a session's backward passes have added up. Each is allocated when a pass first reaches it.
class GradientStore {
 public:
  // The next pass overwrites the gradients. Until then, they stay.
  void ResetLazily() {
    resets_ = true;
    suspect_.reset();
  }
  // Fails if a backward pass stopped halfway through them.
  void RequireWhole() const;
  // Only the parameters that a gradient has reached.
  [[nodiscard]] const ByName<StoredGradient>& reached() const { return reached_; }
  // A copy on the host of one of those, as a whole tensor of this shape.
  backend::Pending<Tensor> Download(backend::Backend& backend, const std::string& name, const Shape& shape) const;

  // The batch to run again if the gradients prove not to be finite. Only one is held.
  struct Suspect {
    Feeds feeds;
    // As in Pass.
    int64_t number = 0;
    double loss = 0;
  };
  [[nodiscard]] const std::optional<Suspect>& suspect() const { return suspect_; }
  // For each batch that has been added: keeps the first whose loss is not finite, or else the latest.
  void Remember(Suspect batch);

 private:
  friend class Accumulation;

  ByName<backend::Handle> buffers_;
  ByName<StoredGradient> reached_;
  std::optional<Suspect> suspect_;
  bool resets_ = true;
  bool incomplete_ = false;
};

// The backward passes of one job. The store learns of them only once the job has ended.
class Accumulation {
 public:
  enum class OnFailure : uint8_t {
    // The gradients count as incomplete until a pass overwrites them.
    kRefuse,
    // There are no gradients; but if earlier ones are mixed in, as kRefuse.
    kDiscard,
  };

  Accumulation(GradientStore& store, Runner& runner);

  // Adds the backward half of `run`, whose forward half is the job's latest, and downloads some of its outputs.
  Downloads AddBackward(backend::Job& job, Run run, const Names& outputs = {}, std::string_view prefix = "");
  // As they will be after the passes so far.
  [[nodiscard]] const ByName<StoredGradient>& reached() const { return reached_; }
  // Fails if those will be incomplete.
  void RequireWhole() const;

  // Updates the store, and then throws the job's failure if it had one.
  void Finish(const backend::Outcome& outcome, OnFailure on_failure);

 private:
  void AddRows(backend::Job& job, const std::string& name, RowGradient<backend::Handle> added);

  GradientStore* store_;
  Runner* runner_;
  ByName<StoredGradient> reached_;
  // The index of the first command that writes a gradient.
  std::optional<size_t> first_write_;
};

}  // namespace ontrain::training
