#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "backend/backend.h"
#include "backend/job.h"
#include "backend/pending.h"
#include "base/function_ref.h"
#include "training/losses/objective.h"
#include "training/state/training_state.h"
#include "training/step/draft.h"
#include "training/step/pass.h"
#include "training/step/update_plan.h"

namespace ontrain::training {

using Run = backend::Job::RunCommand;

struct CompiledPass {
  [[nodiscard]] int64_t footprint_bytes() const { return plan->footprint_bytes(); }

  std::shared_ptr<backend::PreparedPlan> plan;
  // The update of the parameters that the pass reaches. Null if there is none.
  std::shared_ptr<backend::PreparedPlan> update{};
  // For a pass with an objective, one for each of its terms.
  std::vector<LossTerm::Record> terms{};
};

// Compiles the plans of one session for its state's back end, and runs them in one arena.
class Runner {
 public:
  Runner(const TrainingSpec& spec, TrainingState& state) : spec_(spec), state_(state) {}

  [[nodiscard]] const TrainingSpec& spec() const { return spec_; }
  [[nodiscard]] TrainingState& state() const { return state_; }

  // Unless the pass's plan is known, has `build` apply the model and name the outputs.
  std::shared_ptr<const CompiledPass> Prepare(const Pass& pass, FunctionRef<void(Draft&, CompiledPass&)> build);
  // See CompileUpdate and CompileRowSum.
  std::shared_ptr<backend::PreparedPlan> PrepareUpdate(const UpdateForm& form);
  std::shared_ptr<backend::PreparedPlan> PrepareRowSum(const Shape& table, int64_t first_count, int64_t second_count);
  // A run of the forward half, with the pass's feeds and arguments uploaded and the weights bound. Gradients, moments
  // and staged statistics are for their owners to bind.
  Run Bind(const std::shared_ptr<backend::PreparedPlan>& plan, const Pass& pass);

  // Hands the job to the back end. If it fails, the arena is freed before `finish` is called.
  template <typename T>
  backend::Pending<T> Submit(backend::Job job, typename backend::Pending<T>::Finisher finish) {
    return {*state_.backend, std::move(job), [this, finish = std::move(finish)](backend::Outcome& outcome) {
              if (outcome.failure) ReleaseArena();
              return finish(outcome);
            }};
  }

  // The `wanted` values of one application of the model: the plan, for which this sets the pass's key, and its run.
  std::shared_ptr<const CompiledPass> PrepareValues(Pass& pass, const Names& wanted);
  backend::Pending<Feeds> Infer(Pass pass, const Names& wanted);

  // After a failure. A large batch whose activations just fitted would otherwise keep the memory that a smaller one
  // needs for its gradients, its moments or its outputs.
  void ReleaseArena();
  // Frees the plans too.
  void Retire();
  // Changes whenever what the arena holds may change.
  [[nodiscard]] int64_t arena_uses() const { return arena_uses_; }

 private:
  std::shared_ptr<backend::PreparedPlan> PrepareOnce(PlanKey key, FunctionRef<Plan()> compile);
  int64_t NumberOf(const Pass& pass);
  [[nodiscard]] bool Fits(const backend::PreparedPlan& step) const;

  const TrainingSpec& spec_;
  TrainingState& state_;
  PlanCache<const CompiledPass> passes_;
  // Apart, so that a pass and its update never push each other out.
  PlanCache<backend::PreparedPlan> updates_;
  std::shared_ptr<backend::Arena> arena_;
  int64_t arena_uses_ = 0;
  // A backward half has run in this arena, so the gradients have their memory.
  bool has_trained_ = false;
  // How many inference passes have drawn random numbers since that many training passes.
  int64_t inferences_ = 0;
  int64_t inferred_after_ = 0;
};

// Outputs of a job's latest run, on their way to the host.
class Downloads {
 public:
  Downloads() = default;
  // The plan's names for them have the `prefix`.
  Downloads(backend::Job& job, const Names& names, std::string_view prefix = "");

  // Once only. It throws the job's failure, and otherwise cannot fail.
  Feeds Take(backend::Outcome& outcome);

 private:
  Feeds tensors_;
  std::vector<size_t> tickets_;
};

// The memory of the gradients that a plan computes, and of so many more tensors of their parameters' sizes.
int64_t GradientBytes(const TrainingSpec& spec, const Plan& plan, int64_t copies);

// Calls `visit` with each slot of this role that the run's plan uses, and with the place for its tensor.
void ForEachSlot(Run& run, Slot::Role role, FunctionRef<void(const Slot&, backend::Handle&)> visit);

}  // namespace ontrain::training
