#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/host.h"
#include "backend/pending.h"
#include "training/state/state.h"

namespace ontrain::training {

// What a CheckpointState holds: a state on a back end, where its sessions train it in place.
struct TrainingState : State<backend::Handle> {
  enum class Parts : uint8_t { kWeights, kAll };

  // Uploads `state`, whose tensors nothing else may go on using, and replaces this by it: wholly, or not at all.
  void Place(const HostState& state, std::shared_ptr<backend::Backend> target);
  // The state on the host; with kWeights, less its moments, anchors and best weights. The tensors may be the back end's
  // own, and then hold only until training changes them.
  [[nodiscard]] backend::Pending<HostState> Download(Parts parts) const;
  // Likewise, only these weights, which have values.
  [[nodiscard]] backend::Pending<Feeds> DownloadWeights(Names names, bool averaged) const;
  // Over the moments, and every weight that may differ from the model file's.
  [[nodiscard]] backend::Pending<bool> AllFinite() const;

  // With `averaged`, its moving average if it has one.
  [[nodiscard]] const backend::Handle& WeightOf(const std::string& name, bool averaged) const;
  // Before a weight that may be in halves is changed. It keeps its values.
  void Widen(const std::string& name);
  // For the caller's edits: each sets weights that have values and are widened, and then counts once.
  void RequireFits(const std::string& name, const Tensor& value) const;
  void SetWeight(const std::string& name, std::span<const std::byte> bytes);
  void CountEdit() {
    ++revision;
    ++caller_edits;
  }
  // The specs of the sessions that are using it.
  [[nodiscard]] std::vector<std::shared_ptr<const TrainingSpec>> Users() const;

  std::shared_ptr<backend::Backend> backend = backend::HostBackend();
  std::vector<std::weak_ptr<const TrainingSpec>> users;
  // Counts the changes of the weights, BatchNorm's averages apart. Whatever is derived from them is checked against it.
  int64_t revision = 0;
  // How many weights are in halves. Plans depend on which, and that set only ever shrinks under a session.
  int64_t halves = 0;
  // For CheckpointState::weight_edits.
  int64_t caller_edits = 0;
};

// A downloaded tensor as the caller's own: a copy, if it is the back end's memory, and never in halves.
Tensor Owned(Tensor downloaded);
backend::Pending<Tensor> DownloadCopy(backend::Backend& backend, backend::Handle tensor);

}  // namespace ontrain::training
