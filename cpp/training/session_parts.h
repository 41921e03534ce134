#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "base/error.h"
#include "training/front_ends/blueprint.h"
#include "training/front_ends/remake.h"
#include "training/spec/overlays.h"
#include "training/state/sharing.h"
#include "training/step/split_pass.h"
#include "training/step/trainer.h"
#include "training/training_session.h"

namespace ontrain {

// All that a session has for one spec. Where its spec must change, the session gets new parts.
struct TrainingSession::Parts {
  Parts(training::Blueprint blueprint, const training::GivenState& given)
      : spec(std::make_shared<const training::TrainingSpec>(std::move(blueprint.spec))),
        checkpoint_state(training::JoinState(spec, std::move(blueprint.state), given)),
        candidates(std::move(blueprint.candidates)) {}
  // Takes the place of an earlier spec's parts, on a state that has been made for the new one.
  Parts(std::shared_ptr<const training::TrainingSpec> remade, const Parts& earlier)
      : spec(std::move(remade)),
        checkpoint_state(earlier.checkpoint_state),
        candidates(earlier.candidates),
        remaker(earlier.remaker) {}

  static Pending<std::unique_ptr<Parts>> Begin(onnx::Model model, TrainingOptions options);
  static Pending<std::unique_ptr<Parts>> Begin(Artifacts artifacts);
  // The front end and the joining read the given state, which may have to come from a device first.
  static Pending<std::unique_ptr<Parts>> Begin(
      training::GivenState given, std::function<training::Blueprint(const training::HostState&)> front_end);
  static std::shared_ptr<TrainingSession> IntoSession(std::unique_ptr<Parts> parts) {
    return std::shared_ptr<TrainingSession>(new TrainingSession(std::move(parts)));
  }

  // As RestoreRun, or without a `run` as Restore. It replaces `parts` if `saved` was made with other decisions.
  static Names Resume(std::unique_ptr<Parts>& parts, training::HostState own, training::TrainingState& saved,
                      const Fingerprints* run);

  // Once the state has been made for `successor`. It cannot fail.
  static void Replace(std::unique_ptr<Parts>& parts, std::unique_ptr<Parts> successor);

  Pending<onnx::Model> Export(const ExportOptions& options) const;

  void RequireWeights() const { training::RequireValues(state.weights.nominal); }
  void RequireInference() const {
    if (!spec->why_no_inference.empty()) Fail(ErrorCode::kInvalidArgument, spec->why_no_inference);
    RequireWeights();
  }
  void RequireOptimizer() const {
    if (!spec->why_no_optimizer.empty()) Fail(ErrorCode::kInvalidArgument, spec->why_no_optimizer);
  }

  [[nodiscard]] const training::TrainableCandidates& Candidates() const {
    if (!candidates)
      Fail(ErrorCode::kInvalidArgument, "The training artifacts decide what trains, so it cannot be changed.");
    return *candidates;
  }

  // For a call that runs the model. It may run out of memory while it is put together, as well as on the device.
  template <typename Begin>
  auto FreeingArenaOnFailure(const Begin& begin) {
    try {
      return begin();
    } catch (...) {
      runner.ReleaseArena();
      throw;
    }
  }

  std::shared_ptr<const training::TrainingSpec> spec;
  std::shared_ptr<CheckpointState> checkpoint_state;
  training::TrainingState& state = checkpoint_state->contents();
  training::Runner runner{*spec, state};
  training::Trainer trainer{runner};
  training::SplitPass split_pass{trainer};
  training::Overlays overlays{*spec};
  // Sampling has random numbers of its own, so that it does not change how training goes on.
  uint64_t generations = 0;
  // Both null for a model that came with its set-up, and the second once the trainable set has been changed.
  std::shared_ptr<const training::TrainableCandidates> candidates;
  std::shared_ptr<const training::Remaker> remaker;
  // The first parts, and later ones that a Generation may still refer to.
  std::unique_ptr<Parts> replaced;
};

}  // namespace ontrain
