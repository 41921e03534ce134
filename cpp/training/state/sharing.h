#pragma once

#include <memory>

#include "training/checkpoint_state.h"
#include "training/state/training_state.h"

namespace ontrain::training {

// The state of a new session, whose model and options make `fresh`. It is `given`, resumed, unless that is null, or
// another session trains it in another way: then it is a new one, so that the two do not disturb each other.
std::shared_ptr<CheckpointState> JoinState(TrainingState fresh, std::shared_ptr<CheckpointState> given);

// Resumes `live` from `saved` and empties that: all of it, or nothing.
void RestoreState(TrainingState& live, TrainingState& saved);

}  // namespace ontrain::training
