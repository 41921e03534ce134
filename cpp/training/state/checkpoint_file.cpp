#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "formats/hash.h"
#include "training/own_properties.h"
#include "training/state/training_state.h"

// What each property holds is in docs/checkpoints.md. Stored files rely on it.
namespace ontrain::training {
namespace {

constexpr int64_t kFormat = 1;
constexpr const char* kOptimizerGroup = "group0";
constexpr const char* kBestGroup = "ontrain.best";

bool EqualsFile(const StateTensor& tensor) {
  return tensor.file_hash && (!tensor.edited || HashTensor(tensor.value) == tensor.file_hash);
}

void WriteRun(const RunState& run, Properties& properties) {
  if (!run.optimizer.empty()) SetOwn(properties, "optimizer", run.optimizer);
  if (run.requested_rate) SetOwn(properties, "requested_rate", ExactText(*run.requested_rate));
  if (run.rate) SetOwn(properties, "rate", ExactText(*run.rate));
  if (const std::optional<Schedule>& schedule = run.schedule) {
    SetOwn(properties, "schedule", std::string(schedule->decay == Schedule::Decay::kLinear ? "linear" : "cosine"));
    SetOwn(properties, "schedule.warmup_steps", schedule->warmup_steps);
    SetOwn(properties, "schedule.total_steps", schedule->total_steps);
    SetOwn(properties, "schedule.initial_rate", ExactText(schedule->initial_rate));
  }
  if (run.seed) SetOwn(properties, "seed", std::bit_cast<int64_t>(*run.seed));
  SetOwn(properties, "passes", run.passes);
  if (!run.progress.empty()) SetOwn(properties, "fit", run.progress);
}

RunState ReadRun(const Properties& properties) {
  RunState run;
  run.optimizer = OwnText(properties, "optimizer").value_or("");
  run.requested_rate = OwnReal(properties, "requested_rate");
  run.rate = OwnReal(properties, "rate");
  if (const std::optional<std::string> decay = OwnText(properties, "schedule")) {
    if (decay != "linear" && decay != "cosine") FailOnProperty("schedule");
    run.schedule = {decay == "linear" ? Schedule::Decay::kLinear : Schedule::Decay::kCosine,
                    OwnCount(properties, "schedule.warmup_steps").value_or(0),
                    OwnCount(properties, "schedule.total_steps").value_or(0),
                    OwnReal(properties, "schedule.initial_rate").value_or(0)};
  }
  if (const std::optional<int64_t> seed = OwnInteger(properties, "seed")) run.seed = std::bit_cast<uint64_t>(*seed);
  run.passes = OwnCount(properties, "passes").value_or(0);
  run.progress = OwnText(properties, "fit").value_or("");
  return run;
}

// ONNX Runtime wants moments for every trainable tensor, or for none.
OptimizerGroup WriteMoments(const TrainingState& state, Properties& properties) {
  const RunState& run = state.run;
  const double rate = run.schedule ? run.schedule->initial_rate : run.requested_rate.value_or(kDefaultLearningRate);
  OptimizerGroup group{kOptimizerGroup, run.step, static_cast<float>(rate), {}};
  size_t count = 0;
  for (const auto& [name, tensor] : state.tensors) count = std::max(count, tensor.moments.size());
  for (const auto& [name, tensor] : state.tensors) {
    if (!tensor.trainable || count == 0) continue;
    if (tensor.steps != run.step) SetOwn(properties, "steps." + name, tensor.steps);
    std::vector<Tensor> moments = tensor.moments;
    if (moments.size() < count) moments.resize(count, Tensor::Zeros(DataType::kFloat32, tensor.value.shape()));
    ParameterMoments& entry = group.states.emplace_back(name);
    for (size_t i = 0; i < count; ++i) entry.moments.push_back(StoredTensor::From(Text("momentum", i), moments[i]));
  }
  return group;
}

OptimizerGroup WriteBest(const TrainingState& state) {
  OptimizerGroup group{kBestGroup, 0, 0, {}};
  for (const auto& [name, tensor] : state.tensors) {
    if (tensor.best.has_data()) group.states.push_back({name, {StoredTensor::From("value", tensor.best)}});
  }
  return group;
}

void ReadGroup(OptimizerGroup& group, const Properties& run_properties, TrainingState& state) {
  constexpr int64_t kLastStep = int64_t{1} << 53;
  if (group.step < 0 || group.step > kLastStep) {
    Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint is damaged: it counts ", group.step, " optimizer steps.");
  }
  if (group.name == kOptimizerGroup) state.run.step = group.step;
  for (ParameterMoments& entry : group.states) {
    const auto found = state.tensors.find(entry.parameter);
    if (found == state.tensors.end() || !found->second.value.has_data()) continue;
    StateTensor& tensor = found->second;
    std::vector<Tensor> values(entry.moments.size());
    for (const StoredTensor& moment : entry.moments) {
      if (moment.Values().type() != DataType::kFloat32 || moment.dims != tensor.value.shape() || values.size() > 2) {
        Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint is damaged: the optimizer state of \"", entry.parameter,
             "\" does not fit that tensor.");
      }
      values[moment.name == "momentum1" ? values.size() - 1 : 0] = moment.Values();
    }
    if (values.empty() || !values.front().has_data() || !values.back().has_data()) continue;
    if (group.name == kBestGroup) {
      tensor.best = values[0];
    } else {
      tensor.moments = std::move(values);
      tensor.steps = OwnCount(run_properties, "steps." + entry.parameter).value_or(group.step);
    }
  }
}

void ReadProperties(const Properties& properties, TrainingState& state) {
  const std::string omitted = Text(kOwnPrefix, "omitted.");
  for (const auto& [key, value] : properties) {
    if (!key.starts_with(kOwnPrefix)) state.properties.emplace(key, value);
    if (!key.starts_with(omitted)) continue;
    const std::string name = key.substr(omitted.size());
    state.tensors[name].file_hash = std::bit_cast<uint64_t>(OwnInteger(properties, "omitted." + name).value_or(0));
  }
  const std::optional<int64_t> format = OwnInteger(properties, "format");
  if (format > kFormat) FailOnProperty("format");
  state.complete = format.has_value();
  state.added = AddedLayers::ReadFrom(properties);
}

}  // namespace

void RequireValues(const TrainingState& state) {
  if (!state.nominal) return;
  Fail(ErrorCode::kInvalidArgument, "The checkpoint is nominal: it has names but no weights. Set them all first, with ",
       "fromBuffer(weights, false).");
}

Checkpoint ToCheckpoint(const TrainingState& state, const SaveOptions& options) {
  Checkpoint file;
  file.nominal = state.nominal;
  file.properties = state.properties;
  if (state.complete) SetOwn(file.properties, "format", kFormat);
  state.added.WriteTo(file.properties);
  for (const auto& [name, tensor] : state.tensors) {
    const bool has_best = options.include_optimizer_state && tensor.best.has_data();
    const bool dispensable = !options.include_frozen && !tensor.trainable && !has_best;
    if (state.nominal || (tensor.value.has_data() && !(dispensable && EqualsFile(tensor)))) {
      (tensor.trainable ? file.trainable : file.frozen).push_back(StoredTensor::From(name, tensor.value));
    } else if (tensor.file_hash) {
      SetOwn(file.properties, "omitted." + name, std::bit_cast<int64_t>(*tensor.file_hash));
    }
  }
  if (options.include_optimizer_state) {
    WriteRun(state.run, file.properties);
    file.optimizer_groups.push_back(WriteMoments(state, file.properties));
    if (OptimizerGroup best = WriteBest(state); !best.states.empty()) file.optimizer_groups.push_back(std::move(best));
  }
  return file;
}

TrainingState FromCheckpoint(Checkpoint checkpoint) {
  TrainingState state;
  state.nominal = checkpoint.nominal;
  ReadProperties(checkpoint.properties, state);
  for (const auto* tensors : {&checkpoint.frozen, &checkpoint.trainable}) {
    for (const StoredTensor& stored : *tensors) {
      StateTensor& tensor = state.tensors[stored.name] = {};
      tensor.trainable = tensors == &checkpoint.trainable;
      if (!checkpoint.nominal) tensor.value = stored.Values();
    }
  }
  if (!checkpoint.sealed) checkpoint.properties.clear();
  state.run = ReadRun(checkpoint.properties);
  for (OptimizerGroup& group : checkpoint.optimizer_groups) {
    if (group.name == kOptimizerGroup || (group.name == kBestGroup && checkpoint.sealed)) {
      ReadGroup(group, checkpoint.properties, state);
    }
  }
  return state;
}

}  // namespace ontrain::training
