#include "training/state/sharing.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "training/spec/fingerprints.h"
#include "training/state/resume.h"

namespace ontrain::training {
namespace {

using Specs = std::vector<std::shared_ptr<const TrainingSpec>>;

std::shared_ptr<backend::Backend> chosen_backend;

// A session that is there to predict follows one with a loss whatever that one's finer settings are. It could still be
// updated by hand, so the two must agree on what the state holds: the kind of moments, and the rate.
Fingerprints FingerprintsBeside(const TrainingSpec& spec, const TrainingSpec& other) {
  Fingerprints own = FingerprintsOf(spec);
  if (spec.is_for_predicting && other.objective && spec.optimizer.learning_rate == other.optimizer.learning_rate &&
      std::string_view(spec.optimizer.moments().kind) == other.optimizer.moments().kind) {
    own.optimizer = own.batch_norm = own.dropout = "";
  }
  return own;
}

bool CanShare(const TrainingSpec& spec, const TrainingState& state, const Specs& users) {
  const auto agrees = [&](const auto& user) {
    return Differences(FingerprintsBeside(*user, spec), FingerprintsBeside(spec, *user)).empty();
  };
  const auto is_held = [&](const auto& weight) { return state.weights.tensors.contains(weight.first); };
  // A rate that is left open stands for the run's, which may not be the default that the fingerprints show for it.
  return std::all_of(users.begin(), users.end(), agrees) &&
         KeepsRate(spec.optimizer.learning_rate, state.optimizer.current()) &&
         std::all_of(spec.weights.begin(), spec.weights.end(), is_held);
}

HostState DeepCopy(HostState state) {
  for (auto& [name, tensor] : state.weights.tensors) {
    tensor.value = tensor.value.Clone();
    if (tensor.average.has_data()) tensor.average = tensor.average.Clone();
  }
  for (auto& [name, moments] : state.optimizer.moments) {
    for (Tensor& moment : moments.tensors) moment = moment.Clone();
  }
  for (auto& [name, best] : state.progress.best) best = best.Clone();
  return state;
}

// Training writes in place, so tensors that the file had merged, or that the caller still holds, are copied.
void CopySharedWeights(Weights<Tensor>& own, const Weights<Tensor>& saved) {
  for (auto& [name, tensor] : own.tensors) {
    const bool replaced = saved.tensors.contains(name) && saved.tensors.at(name).value.has_data();
    if (!replaced && !IsHalf(tensor.value.type()) && tensor.value.shares_data()) tensor.value = tensor.value.Clone();
  }
}

}  // namespace

void SetBackend(std::shared_ptr<backend::Backend> backend) { chosen_backend = std::move(backend); }

std::shared_ptr<CheckpointState> JoinState(const std::shared_ptr<const TrainingSpec>& spec, HostState own,
                                           const GivenState& given) {
  const Specs users = given.state ? given.state->contents().Users() : Specs();
  const bool is_shared = !users.empty() && CanShare(*spec, given.state->contents(), users) &&
                         (!given.backend || given.backend->name() == given.state->contents().backend->name());
  const bool is_copied = !users.empty() && !is_shared;
  std::shared_ptr<CheckpointState> joined =
      given.state && !is_copied ? given.state : std::make_shared<CheckpointState>();
  TrainingState& state = joined->contents();
  std::erase_if(state.users, [](const auto& user) { return user.expired(); });
  state.users.emplace_back(spec);

  if (!is_shared) {
    CopySharedWeights(own.weights, given.contents.weights);
    if (given.state) own = Resumed(std::move(own), is_copied ? DeepCopy(given.contents) : given.contents);
    const std::shared_ptr<backend::Backend> usual =
        chosen_backend ? chosen_backend : (given.state ? given.state : joined)->contents().backend;
    state.Place(own, given.backend ? given.backend : usual);
  } else if (std::none_of(users.begin(), users.end(),
                          [](const auto& user) { return user->why_no_optimizer.empty(); })) {
    // The sessions before this one brought no optimizer.
    state.optimizer.successor = SuccessorOf(own.optimizer.record, given.contents.optimizer);
  }
  return joined;
}

backend::Pending<void> ChangeTrainable(TrainingState& state, const Names& trainable, std::function<void()> adopt) {
  if (state.Users().size() > 1) {
    Fail(ErrorCode::kInvalidArgument,
         "What trains cannot be changed while another session shares the state. Release that one first.");
  }
  // What was frozen at the best epoch still has the values that it had then.
  backend::Job job;
  ByName<backend::Handle> best = state.progress.best;
  for (const std::string& name : trainable) {
    state.Widen(name);
    if (best.empty() || best.contains(name)) continue;
    const backend::Handle& value = state.weights.tensors.at(name).value;
    job.Copy(value, best[name] = state.backend->Allocate(value->type(), value->shape()));
  }
  auto finish = [&state, names = decltype(OptimizerRecord::trainable)(trainable.begin(), trainable.end()),
                 best = std::move(best), adopt = std::move(adopt)](backend::Outcome& outcome) mutable {
    outcome.ThrowIfFailed();
    state.progress.best = std::move(best);
    for (auto& [name, tensor] : state.weights.tensors) {
      if (!names.contains(name)) tensor.average = tensor.anchor = nullptr;
    }
    std::erase_if(state.optimizer.moments, [&](const auto& entry) { return !names.contains(entry.first); });
    state.optimizer.current().trainable = std::move(names);
    state.optimizer.HandOver();
    adopt();
  };
  return {*state.backend, std::move(job), std::move(finish)};
}

void RestoreState(TrainingState& live, HostState own, TrainingState& saved) {
  if (!saved.Users().empty())
    Fail(ErrorCode::kInvalidArgument, "A state that a session is training cannot be restored from.");
  HostState next = Resumed(std::move(own), saved.Download(TrainingState::Parts::kAll).Finish());
  // The run may have changed its trainable set, and this session may be about to follow it.
  if (std::ranges::includes(next.optimizer.current().trainable, next.optimizer.record.trainable))
    next.optimizer.HandOver();
  live.Place(next, live.backend);
  ++live.revision;
  saved.Place({}, backend::HostBackend());
}

}  // namespace ontrain::training
