#include "training/state/sharing.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ontrain::training {
namespace {

bool IsInUse(const TrainingState& state) { return state.lease.use_count() > 1; }

bool IsTrainedAlike(const TrainingState& a, const TrainingState& b) {
  const auto alike = [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.trainable == y.second.trainable && x.second.file_hash == y.second.file_hash &&
           x.second.value.shape() == y.second.value.shape();
  };
  return a.run.optimizer == b.run.optimizer && a.run.requested_rate == b.run.requested_rate &&
         a.added.Describe() == b.added.Describe() &&
         std::equal(a.tensors.begin(), a.tensors.end(), b.tensors.begin(), b.tensors.end(), alike);
}

TrainingState DeepCopy(TrainingState state) {
  for (auto& [name, tensor] : state.tensors) {
    tensor.value = tensor.value.Clone();
    tensor.best = tensor.best.Clone();
    for (Tensor& moment : tensor.moments) moment = moment.Clone();
  }
  return state;
}

}  // namespace

std::shared_ptr<CheckpointState> JoinState(TrainingState fresh, std::shared_ptr<CheckpointState> given) {
  if (given && IsInUse(given->contents())) {
    if (IsTrainedAlike(fresh, given->contents())) return given;
    Resume(fresh, DeepCopy(given->contents()));
    given = nullptr;
  } else if (given) {
    Resume(fresh, given->contents());
  }
  if (!given) given = std::make_shared<CheckpointState>();
  given->contents() = std::move(fresh);
  return given;
}

void RestoreState(TrainingState& live, TrainingState& saved) {
  if (IsInUse(saved)) Fail(ErrorCode::kInvalidArgument, "A state that a session is training cannot be restored from.");
  TrainingState next = live;
  Resume(next, saved);
  TrainingState empty;
  // Nothing below allocates. The entries stay where they are, as sessions point to them.
  auto source = next.tensors.begin();
  for (auto& [name, tensor] : live.tensors) tensor = std::move((source++)->second);
  live.properties = std::move(next.properties);
  live.run = std::move(next.run);
  live.version = next.version;
  saved = std::move(empty);
}

}  // namespace ontrain::training
