#include "training/checkpoint_state.h"

#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "base/error.h"
#include "formats/file.h"
#include "kernels/optimizer.h"
#include "training/model/graph_tools.h"
#include "training/model/names.h"
#include "training/own_properties.h"
#include "training/state/training_state.h"

namespace ontrain {
namespace {

using training::StateTensor;
using training::TrainingState;

StateTensor& FindParameter(const CheckpointState& state, const std::string& name) {
  auto& tensors = state.contents().tensors;
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    Fail(ErrorCode::kNotFound, "There is no parameter \"", name, "\".",
         training::Suggestions(name, state.ParameterNames()));
  }
  training::RequireValues(state.contents());
  if (!found->second.value.has_data()) {
    Fail(ErrorCode::kNotFound, "The values of \"", name, "\" are not in this state. ",
         "They are the model file's: it is quantized, or was frozen and left out when saving.");
  }
  return found->second;
}

}  // namespace

CheckpointState::CheckpointState() : contents_(std::make_unique<TrainingState>()) {}

CheckpointState::CheckpointState(Checkpoint checkpoint)
    : contents_(std::make_unique<TrainingState>(training::FromCheckpoint(std::move(checkpoint)))) {}

CheckpointState::~CheckpointState() = default;

std::shared_ptr<CheckpointState> CheckpointState::LoadCheckpoint(const std::string& path) {
  return std::make_shared<CheckpointState>(ReadCheckpointFile(path));
}

std::shared_ptr<CheckpointState> CheckpointState::LoadCheckpointFromBuffer(ByteSpan bytes) {
  return std::make_shared<CheckpointState>(ReadCheckpoint(bytes));
}

Encoder CheckpointState::Encode(const SaveOptions& options) const {
  return EncodeCheckpoint(training::ToCheckpoint(*contents_, options));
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
    Fail(ErrorCode::kNotFound, "There is no property \"", name, "\". The state has ", training::Quoted(PropertyNames()),
         ".");
  }
  return found->second;
}

Names CheckpointState::PropertyNames() const {
  Names names;
  for (const auto& [name, value] : contents_->properties) names.push_back(name);
  return names;
}

Tensor CheckpointState::GetParameter(const std::string& name) const { return FindParameter(*this, name).value.Clone(); }

void CheckpointState::UpdateParameter(const std::string& name, const Tensor& value) {
  StateTensor& tensor = FindParameter(*this, name);
  if (!value.has_data() || value.type() != tensor.value.type() || value.shape() != tensor.value.shape()) {
    Fail(ErrorCode::kInvalidArgument, "The parameter \"", name, "\" is ", NameOf(tensor.value.type()), " ",
         tensor.value.shape(), ", but the new value is ", NameOf(value.type()), " ", value.shape(), ".");
  }
  std::memcpy(tensor.value.data<std::byte>(), value.data<std::byte>(), value.byte_size());
  tensor.edited = true;
  ++contents_->version;
  ++contents_->weight_edits;
}

Names CheckpointState::ParameterNames() const {
  Names names;
  for (const auto& [name, tensor] : contents_->tensors) {
    if (tensor.value.has_data() || !tensor.file_hash) names.push_back(name);
  }
  return names;
}

const std::string& CheckpointState::progress() const { return contents_->run.progress; }
void CheckpointState::set_progress(std::string progress) { contents_->run.progress = std::move(progress); }
int64_t CheckpointState::step() const { return contents_->run.step; }
int64_t CheckpointState::weight_edits() const { return contents_->weight_edits; }

bool CheckpointState::AllFinite() const {
  std::vector<std::span<const float>> arrays;
  for (const auto& [name, tensor] : contents_->tensors) {
    if (tensor.edited && tensor.value.type() == DataType::kFloat32) arrays.emplace_back(tensor.value.values<float>());
    for (const Tensor& moment : tensor.moments) arrays.emplace_back(moment.values<float>());
  }
  return std::isfinite(kernels::SumOfSquares(arrays));
}

void CheckpointState::KeepBestWeights() {
  // All is allocated first, so that a failure leaves the earlier copy whole.
  std::vector<std::pair<StateTensor*, Tensor>> copies;
  for (auto& [name, tensor] : contents_->tensors) {
    if (!tensor.value.has_data() || (!tensor.trainable && !tensor.statistic)) continue;
    copies.emplace_back(&tensor,
                        tensor.best.has_data() ? tensor.best : Tensor(tensor.value.type(), tensor.value.shape()));
  }
  for (auto& [tensor, copy] : copies) {
    std::memcpy(copy.data<std::byte>(), tensor->value.data<std::byte>(), copy.byte_size());
    tensor->best = std::move(copy);
  }
}

void CheckpointState::RestoreBestWeights() {
  for (auto& [name, tensor] : contents_->tensors) {
    if (!tensor.best.has_data()) continue;
    tensor.value = std::exchange(tensor.best, {});
    tensor.edited = true;
    ++contents_->version;
  }
}

void CheckpointState::DropBestWeights() {
  for (auto& [name, tensor] : contents_->tensors) tensor.best = {};
}

}  // namespace ontrain
