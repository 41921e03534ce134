#include "training/checkpoint_state.h"

#include <utility>

#include "base/error.h"
#include "formats/file.h"
#include "training/model/names.h"
#include "training/own_properties.h"
#include "training/state/checkpoint_file.h"
#include "training/state/training_state.h"

namespace ontrain {
namespace {

using backend::Handle;
using backend::Pending;
using training::TrainingState;

training::StateTensor<Handle>& FindParameter(const CheckpointState& state, const std::string& name) {
  auto& tensors = state.contents().weights.tensors;
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    Fail(ErrorCode::kNotFound, "There is no parameter \"", name, "\".",
         training::Suggestions(name, state.ParameterNames()));
  }
  training::RequireValues(state.contents().weights.nominal);
  if (!found->second.value) {
    Fail(ErrorCode::kNotFound, "The values of \"", name, "\" are not in this state. ",
         "They are the model file's: it is quantized, or was frozen and left out when saving.");
  }
  return found->second;
}

}  // namespace

CheckpointState::CheckpointState() : contents_(std::make_unique<TrainingState>()) {}

CheckpointState::CheckpointState(Checkpoint checkpoint) : CheckpointState() {
  contents_->Place(training::FromCheckpoint(std::move(checkpoint)), backend::HostBackend());
}

CheckpointState::~CheckpointState() = default;

std::shared_ptr<CheckpointState> CheckpointState::LoadCheckpoint(const std::string& path) {
  return std::make_shared<CheckpointState>(ReadCheckpointFile(path));
}

std::shared_ptr<CheckpointState> CheckpointState::LoadCheckpointFromBuffer(ByteSpan bytes) {
  return std::make_shared<CheckpointState>(ReadCheckpoint(bytes));
}

Pending<Encoder> CheckpointState::BeginEncode(const SaveOptions& options) const {
  using Parts = TrainingState::Parts;
  return contents_->Download(options.include_optimizer_state ? Parts::kAll : Parts::kWeights)
      .Then([options](const training::HostState& state) {
        return EncodeCheckpoint(training::ToCheckpoint(state, options));
      });
}

std::vector<std::byte> CheckpointState::SaveCheckpointToBuffer(const SaveOptions& options) const {
  return Encode(options).ReadAll();
}

void CheckpointState::SaveCheckpoint(const std::string& path, const SaveOptions& options) const {
  WriteFile(path, Encode(options));
}

void CheckpointState::AddProperty(const std::string& name, Property value) {
  if (name.empty() || name.starts_with(training::kOwnPrefix)) {
    Fail(ErrorCode::kInvalidArgument, "A property cannot be called \"", name, "\": it needs a name, and those that ",
         "begin with \"", training::kOwnPrefix, "\" are the library's.");
  }
  contents_->properties.insert_or_assign(name, std::move(value));
}

const Property& CheckpointState::GetProperty(const std::string& name) const {
  const auto found = contents_->properties.find(name);
  if (found == contents_->properties.end()) {
    Fail(ErrorCode::kNotFound, "There is no property \"", name, "\". The state has ", Quoted(PropertyNames()), ".");
  }
  return found->second;
}

Names CheckpointState::PropertyNames() const {
  Names names;
  for (const auto& [name, value] : contents_->properties) names.push_back(name);
  return names;
}

Pending<Tensor> CheckpointState::BeginGetParameter(const std::string& name) const {
  return training::DownloadCopy(*contents_->backend, FindParameter(*this, name).value);
}

void CheckpointState::UpdateParameter(const std::string& name, const Tensor& value) {
  FindParameter(*this, name);
  contents_->Widen(name);
  contents_->RequireFits(name, value);
  contents_->SetWeight(name, value.bytes());
  contents_->CountEdit();
}

Names CheckpointState::ParameterNames() const {
  Names names;
  for (const auto& [name, tensor] : contents_->weights.tensors) {
    if (tensor.value || !tensor.file_hash) names.push_back(name);
  }
  return names;
}

const std::string& CheckpointState::progress() const { return contents_->progress.position; }
void CheckpointState::set_progress(std::string progress) { contents_->progress.position = std::move(progress); }
int64_t CheckpointState::step() const { return contents_->optimizer.current().step; }
int64_t CheckpointState::weight_edits() const { return contents_->caller_edits; }
int64_t CheckpointState::revision() const { return contents_->revision; }

Pending<bool> CheckpointState::BeginAllFinite() const { return contents_->AllFinite(); }

Pending<void> CheckpointState::BeginKeepBestWeights() {
  TrainingState& state = *contents_;
  training::ByName<Handle> best = state.progress.best;
  backend::Job job;
  for (const auto& [name, tensor] : state.weights.tensors) {
    const bool changes = state.optimizer.current().trainable.contains(name) || tensor.statistic;
    if (!tensor.value || (!changes && !best.contains(name))) continue;
    Handle& copy = best[name];
    if (!copy) copy = state.backend->Allocate(tensor.value->type(), tensor.value->shape());
    // The average is what validation has judged.
    job.Copy(state.WeightOf(name, /*averaged=*/true), copy);
  }
  return {*state.backend, std::move(job), [&state, best = std::move(best)](backend::Outcome& outcome) mutable {
            outcome.ThrowIfFailed();
            state.progress.best = std::move(best);
          }};
}

void CheckpointState::RestoreBestWeights() {
  for (auto& [name, best] : contents_->progress.best) {
    training::StateTensor<Handle>& tensor = contents_->weights.tensors.at(name);
    tensor.value = std::move(best);
    tensor.edited = true;
    tensor.average = nullptr;
    ++contents_->revision;
  }
  DropBestWeights();
}

void CheckpointState::DropBestWeights() { contents_->progress.best.clear(); }

}  // namespace ontrain
