#pragma once

#include <memory>

#include "formats/onnx.h"
#include "training/artifacts.h"
#include "training/options.h"
#include "training/spec/training_spec.h"
#include "training/state/state.h"

// The front ends. Each way of describing a training task ends here, and nothing beyond knows which was used.
namespace ontrain::training {

struct TrainableCandidates;

// What a front end makes of a session's files and options.
struct Blueprint {
  TrainingSpec spec;
  // The state that the session has unless it resumes a saved one: the model's own weights, and an optimizer at step 0.
  HostState state;
  // Null if the files decide what trains.
  std::shared_ptr<const TrainableCandidates> candidates{};
};

// `saved` is what the options' checkpoint state holds, and is empty if they have none.
Blueprint FromPlainModel(onnx::Model model, TrainingOptions options, const HostState& saved);
// For options with a GivenSetup.
Blueprint FromGivenSetup(onnx::Model model, TrainingOptions options, const HostState& saved);
// Fails, naming the file that is wrong, if they do not belong together.
Blueprint FromArtifacts(Artifacts artifacts, const HostState& saved);

}  // namespace ontrain::training
