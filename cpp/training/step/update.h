#pragma once

#include "backend/job.h"
#include "training/step/gradient_store.h"

namespace ontrain::training {

// One step of the optimizer, on the gradients that there are.
class Update {
 public:
  // Allocates the moments, averages and anchors that `state` lacks, and has `job` fill them. They go with this object,
  // unless it is committed.
  Update(Runner& runner, TrainingState& state, const ByName<StoredGradient>& gradients, backend::Job& job,
         const StepOptions& options = {});

  void AddTo(backend::Job& job) const;
  // Once the job has succeeded. It cannot fail.
  void Commit();

 private:
  TrainingState* state_;
  // Of each parameter that has a gradient, as they will be.
  ByName<Moments<backend::Handle>> moments_;
  // Likewise, if the optimizer keeps them.
  ByName<backend::Handle> averages_;
  ByName<backend::Handle> anchors_;
  // Without a plan if there is no such parameter.
  Run run_;
};

}  // namespace ontrain::training
