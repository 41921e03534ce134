#include "training/session_parts.h"

#include <algorithm>

#include "training/export.h"
#include "training/front_ends/model_roles.h"
#include "training/spec/fingerprints.h"
#include "training/state/choose_backend.h"

namespace ontrain {
namespace {

using backend::Pending;
using training::Blueprint;
using training::HostState;
using training::TrainingState;

Blueprint FromModel(onnx::Model model, TrainingOptions options, const HostState& saved) {
  if (training::RoleOf(model) != training::ModelRole::kEval) {
    Fail(ErrorCode::kInvalidModel,
         "The model is one of ONNX Runtime's training artifacts, not a plain model. Give them as ",
         "`checkpointState`, `trainModel`, `evalModel` and `optimizerModel`.");
  }
  const auto front_end = options.given ? training::FromGivenSetup : training::FromPlainModel;
  return front_end(std::move(model), std::move(options), saved);
}

}  // namespace

Pending<std::unique_ptr<TrainingSession::Parts>> TrainingSession::Parts::Begin(
    training::GivenState given, std::function<Blueprint(const HostState&)> front_end) {
  Pending<HostState> saved = given.state ? given.state->contents().Download(TrainingState::Parts::kAll)
                                         : Pending<HostState>([](backend::Outcome&) { return HostState(); });
  return std::move(saved).Then([asked = std::move(given), front_end = std::move(front_end)](HostState contents) {
    training::GivenState chosen = asked;
    chosen.contents = std::move(contents);
    Blueprint blueprint = front_end(chosen.contents);
    training::ChooseBackend(blueprint.spec, chosen);
    return std::make_unique<Parts>(std::move(blueprint), chosen);
  });
}

// The files are held by pointer, since a copy of the function would share their tensors and so have them cloned.
Pending<std::unique_ptr<TrainingSession::Parts>> TrainingSession::Parts::Begin(onnx::Model model,
                                                                               TrainingOptions options) {
  training::GivenState given{options.checkpoint_state, {}, std::move(options.backend), options.backend_is_optional};
  const auto remaker = options.given ? nullptr : std::make_shared<training::Remaker>(options);
  auto front_end = [file = std::make_shared<onnx::Model>(std::move(model)), options = std::move(options)](
                       const HostState& saved) { return FromModel(std::move(*file), options, saved); };
  return Begin(std::move(given), std::move(front_end)).Then([remaker](std::unique_ptr<Parts> parts) {
    if (remaker) remaker->ForgetPredicates();
    parts->remaker = remaker;
    return parts;
  });
}

Pending<std::unique_ptr<TrainingSession::Parts>> TrainingSession::Parts::Begin(Artifacts artifacts) {
  training::GivenState given{
      artifacts.checkpoint_state, {}, std::move(artifacts.backend), artifacts.backend_is_optional};
  return Begin(std::move(given), [files = std::make_shared<Artifacts>(std::move(artifacts))](const HostState& saved) {
    return training::FromArtifacts(std::move(*files), saved);
  });
}

Names TrainingSession::Parts::Resume(std::unique_ptr<Parts>& parts, HostState own, TrainingState& saved,
                                     const Fingerprints* run) {
  TrainingState& state = parts->state;
  const auto differences_from = [&](const training::TrainingSpec& spec) {
    return run != nullptr ? training::Differences(*run, training::FingerprintsOf(spec)) : Names();
  };
  Names differences = differences_from(*parts->spec);
  const HostState theirs = saved.Download(TrainingState::Parts::kWeights).Finish();
  std::unique_ptr<Parts> remade;
  if (parts->remaker && theirs.weights.complete && state.Users().size() == 1 &&
      (!differences.empty() || !training::AreDecidedAlike(own.weights, theirs.weights))) {
    std::optional<Blueprint> blueprint = parts->remaker->Remake(*parts->spec, own, theirs, run != nullptr);
    if (blueprint && differences_from(blueprint->spec).empty()) {
      remade =
          std::make_unique<Parts>(std::make_shared<const training::TrainingSpec>(std::move(blueprint->spec)), *parts);
      remade->candidates = std::move(blueprint->candidates);
      own = std::move(blueprint->state);
    }
  }
  if (!remade && !differences.empty()) return differences;

  training::RestoreState(state, std::move(own), saved);
  parts->trainer.gradients().ResetLazily();
  if (remade) Replace(parts, std::move(remade));
  return {};
}

Pending<onnx::Model> TrainingSession::Parts::Export(const ExportOptions& options) const {
  RequireInference();
  return state.Download(TrainingState::Parts::kWeights).Then([this, options](const HostState& downloaded) {
    return training::ExportModel(*spec, downloaded.weights, options);
  });
}

void TrainingSession::Parts::Replace(std::unique_ptr<Parts>& parts, std::unique_ptr<Parts> successor) {
  std::ranges::replace_if(parts->state.users, [](const auto& user) { return !user.expired(); }, successor->spec);
  parts->runner.Retire();
  parts->trainer.gradients() = {};
  successor->generations = parts->generations;
  // So a session that changes what trains again and again does not pile up parts.
  const bool is_needed = !parts->replaced || parts->generations != parts->replaced->generations;
  successor->replaced = std::move(is_needed ? parts : parts->replaced);
  parts = std::move(successor);
}

}  // namespace ontrain
