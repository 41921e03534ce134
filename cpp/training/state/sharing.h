#pragma once

#include <functional>
#include <memory>

#include "backend/backend.h"
#include "training/checkpoint_state.h"
#include "training/state/training_state.h"

// Who owns a state.
namespace ontrain::training {

// Where the sessions that are created afterwards compute, unless they choose. Null for the CPU.
void SetBackend(std::shared_ptr<backend::Backend> backend);

// A state that a new session is given, and what it holds.
struct GivenState {
  std::shared_ptr<CheckpointState> state;
  HostState contents;
  // The one that the session asks for, if any.
  std::shared_ptr<backend::Backend> backend{};
  bool backend_is_optional = false;
};

// The state of a new session, whose model and options make `spec` and `own`. It is the given one, from which nothing is
// erased; unless that is null, or a session with another spec or back end is using it. Then it is a new one, so that
// the two sessions do not disturb each other.
std::shared_ptr<CheckpointState> JoinState(const std::shared_ptr<const TrainingSpec>& spec, HostState own,
                                           const GivenState& given);

// Resumes `live`, whose downloaded weights are `own`, from `saved`, and empties that: all of it, or nothing. It waits
// only if `saved` is on a device, which a state that has just been loaded is not.
void RestoreState(TrainingState& live, HostState own, TrainingState& saved);

// Readies the state of one session for training just these weights, and then calls `adopt`, which must not fail.
backend::Pending<void> ChangeTrainable(TrainingState& state, const Names& trainable, std::function<void()> adopt);

}  // namespace ontrain::training
