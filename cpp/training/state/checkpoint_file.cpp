#include "training/state/checkpoint_file.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "formats/hash.h"
#include "training/own_properties.h"

// What each property holds is in docs/checkpoints.md. Stored files rely on it.
namespace ontrain::training {
namespace {

constexpr int64_t kFormat = 1;
constexpr const char* kOptimizerGroup = "group0";
constexpr const char* kBestGroup = "ontrain.best";
constexpr const char* kAverageGroup = "ontrain.average";
constexpr const char* kAnchorGroup = "ontrain.anchor";
// Of one parameter. A file with more is damaged.
constexpr size_t kMostMoments = 8;

bool EqualsFile(const StateTensor<Tensor>& tensor) {
  return tensor.file_hash && (!tensor.edited || HashTensor(tensor.value) == tensor.file_hash);
}

void WriteRun(const OptimizerRecord& optimizer, const Progress<Tensor>& progress, Properties& properties) {
  if (!optimizer.kind.empty()) SetOwn(properties, "optimizer", optimizer.kind);
  if (optimizer.requested_rate) SetOwn(properties, "requested_rate", ExactText(*optimizer.requested_rate));
  if (optimizer.rate) SetOwn(properties, "rate", ExactText(*optimizer.rate));
  if (const std::optional<RateSchedule>& schedule = optimizer.schedule) {
    SetOwn(properties, "schedule", std::string(schedule->decay == RateSchedule::Decay::kLinear ? "linear" : "cosine"));
    SetOwn(properties, "schedule.warmup_steps", schedule->warmup_steps);
    SetOwn(properties, "schedule.total_steps", schedule->total_steps);
    SetOwn(properties, "schedule.initial_rate", ExactText(schedule->initial_rate));
  }
  if (progress.seed) SetOwn(properties, "seed", std::bit_cast<int64_t>(*progress.seed));
  SetOwn(properties, "passes", progress.passes);
  if (!progress.position.empty()) SetOwn(properties, "fit", progress.position);
}

void ReadRun(const Properties& properties, OptimizerRecord& optimizer, Progress<Tensor>& progress) {
  optimizer.kind = OwnText(properties, "optimizer").value_or("");
  optimizer.requested_rate = OwnReal(properties, "requested_rate");
  optimizer.rate = OwnReal(properties, "rate");
  if (const std::optional<std::string> decay = OwnText(properties, "schedule")) {
    if (decay != "linear" && decay != "cosine") FailOnProperty("schedule");
    optimizer.schedule = {decay == "linear" ? RateSchedule::Decay::kLinear : RateSchedule::Decay::kCosine,
                          OwnCount(properties, "schedule.warmup_steps").value_or(0),
                          OwnCount(properties, "schedule.total_steps").value_or(0),
                          OwnReal(properties, "schedule.initial_rate").value_or(0)};
  }
  if (const std::optional<int64_t> seed = OwnInteger(properties, "seed"))
    progress.seed = std::bit_cast<uint64_t>(*seed);
  progress.passes = OwnCount(properties, "passes").value_or(0);
  progress.position = OwnText(properties, "fit").value_or("");
}

std::string MomentName(size_t index) { return Text("momentum", index); }

// ONNX Runtime wants moments for every trainable tensor, or for none.
OptimizerGroup WriteMoments(const HostState& state, Properties& properties) {
  const OptimizerRecord& record = state.optimizer.record;
  const double rate =
      record.schedule ? record.schedule->initial_rate : record.requested_rate.value_or(kDefaultLearningRate);
  OptimizerGroup group{kOptimizerGroup, record.step, static_cast<float>(rate), {}};
  size_t count = 0;
  for (const auto& [name, moments] : state.optimizer.moments) count = std::max(count, moments.tensors.size());
  if (count == 0) return group;
  for (const std::string& name : record.trainable) {
    const auto found = state.optimizer.moments.find(name);
    Moments<Tensor> moments = found != state.optimizer.moments.end() ? found->second : Moments<Tensor>();
    if (moments.steps != record.step) SetOwn(properties, "steps." + name, moments.steps);
    if (moments.tensors.size() < count) {
      moments.tensors.resize(count, Tensor::Zeros(DataType::kFloat32, state.weights.tensors.at(name).value.shape()));
    }
    ParameterMoments& entry = group.states.emplace_back(name);
    for (size_t i = 0; i < count; ++i) entry.moments.push_back(StoredTensor::From(MomentName(i), moments.tensors[i]));
  }
  return group;
}

// Other values of some weights.
void WriteCopies(const char* group_name, const ByName<Tensor>& copies, Checkpoint& file) {
  if (copies.empty()) return;
  OptimizerGroup& group = file.optimizer_groups.emplace_back(OptimizerGroup{group_name, 0, 0, {}});
  for (const auto& [name, tensor] : copies) group.states.push_back({name, {StoredTensor::From("value", tensor)}});
}

// In the order of their names. None unless the names tell that order.
std::vector<Tensor> ReadMoments(const ParameterMoments& entry, const Shape& shape) {
  std::vector<Tensor> values(entry.moments.size());
  for (const StoredTensor& moment : entry.moments) {
    if (moment.Values().type() != DataType::kFloat32 || moment.dims != shape || values.size() > kMostMoments) {
      Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint is damaged: the optimizer state of \"", entry.parameter,
           "\" does not fit that tensor.");
    }
    size_t index = values.size() - 1;
    while (index > 0 && moment.name != MomentName(index)) --index;
    values[index] = moment.Values();
  }
  const bool whole = std::all_of(values.begin(), values.end(), [](const Tensor& value) { return value.has_data(); });
  return whole ? values : std::vector<Tensor>();
}

void ReadGroup(const OptimizerGroup& group, const Properties& run_properties, HostState& state) {
  constexpr int64_t kLastStep = int64_t{1} << 53;
  if (group.step < 0 || group.step > kLastStep) {
    Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint is damaged: it counts ", group.step, " optimizer steps.");
  }
  if (group.name == kOptimizerGroup) state.optimizer.record.step = group.step;
  for (const ParameterMoments& entry : group.states) {
    const auto found = state.weights.tensors.find(entry.parameter);
    if (found == state.weights.tensors.end() || !found->second.value.has_data()) continue;
    std::vector<Tensor> values = ReadMoments(entry, found->second.value.shape());
    if (values.empty()) continue;
    if (group.name == kBestGroup) {
      state.progress.best[entry.parameter] = values[0];
    } else if (group.name == kAverageGroup) {
      found->second.average = values[0];
    } else if (group.name == kAnchorGroup) {
      found->second.anchor = values[0];
    } else {
      state.optimizer.moments[entry.parameter] = {
          std::move(values), OwnCount(run_properties, "steps." + entry.parameter).value_or(group.step)};
    }
  }
}

void ReadProperties(const Properties& properties, HostState& state) {
  const std::string omitted = Text(kOwnPrefix, "omitted.");
  for (const auto& [key, value] : properties) {
    if (!key.starts_with(kOwnPrefix)) state.properties.emplace(key, value);
    if (!key.starts_with(omitted)) continue;
    const std::string name = key.substr(omitted.size());
    state.weights.tensors[name].file_hash =
        std::bit_cast<uint64_t>(OwnInteger(properties, "omitted." + name).value_or(0));
  }
  const std::optional<int64_t> format = OwnInteger(properties, "format");
  if (format > kFormat) FailOnProperty("format");
  state.weights.complete = format.has_value();
  state.weights.added = AddedLayers::ReadFrom(properties);
}

}  // namespace

Checkpoint ToCheckpoint(const HostState& state, const SaveOptions& options) {
  const Weights<Tensor>& weights = state.weights;
  Checkpoint file;
  file.nominal = weights.nominal;
  file.properties = state.properties;
  if (weights.complete) SetOwn(file.properties, "format", kFormat);
  weights.added.WriteTo(file.properties);
  ByName<Tensor> averages;
  ByName<Tensor> anchors;
  for (const auto& [name, tensor] : weights.tensors) {
    if (tensor.average.has_data()) averages[name] = tensor.average;
    if (tensor.anchor.has_data()) anchors[name] = tensor.anchor;
    const bool trainable = state.optimizer.record.trainable.contains(name);
    const bool has_best = options.include_optimizer_state && state.progress.best.contains(name);
    const bool dispensable = !options.include_frozen && !trainable && !has_best && !averages.contains(name);
    if (weights.nominal || (tensor.value.has_data() && !(dispensable && EqualsFile(tensor)))) {
      (trainable ? file.trainable : file.frozen).push_back(StoredTensor::From(name, tensor.value));
    } else if (tensor.file_hash) {
      SetOwn(file.properties, "omitted." + name, std::bit_cast<int64_t>(*tensor.file_hash));
    }
  }
  if (options.include_optimizer_state) {
    WriteRun(state.optimizer.record, state.progress, file.properties);
    file.optimizer_groups.push_back(WriteMoments(state, file.properties));
    WriteCopies(kBestGroup, state.progress.best, file);
    WriteCopies(kAnchorGroup, anchors, file);
  }
  // Also without the optimizer's state, since predictions depend on them.
  WriteCopies(kAverageGroup, averages, file);
  return file;
}

HostState FromCheckpoint(Checkpoint checkpoint) {
  HostState state;
  state.weights.nominal = checkpoint.nominal;
  ReadProperties(checkpoint.properties, state);
  for (const auto* tensors : {&checkpoint.frozen, &checkpoint.trainable}) {
    for (const StoredTensor& stored : *tensors) {
      state.weights.tensors[stored.name] = {.value = checkpoint.nominal ? Tensor() : stored.Values()};
      if (tensors == &checkpoint.trainable) state.optimizer.record.trainable.insert(stored.name);
    }
  }
  // Another program has saved the file since, and has not kept the run's properties up to date.
  if (!checkpoint.sealed) checkpoint.properties.clear();
  ReadRun(checkpoint.properties, state.optimizer.record, state.progress);
  for (const OptimizerGroup& group : checkpoint.optimizer_groups) {
    const bool is_ours = group.name == kBestGroup || group.name == kAverageGroup || group.name == kAnchorGroup;
    if (group.name == kOptimizerGroup || (is_ours && checkpoint.sealed)) {
      ReadGroup(group, checkpoint.properties, state);
    }
  }
  return state;
}

}  // namespace ontrain::training
