#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "formats/properties.h"
#include "training/model/added_layers.h"
#include "training/spec/training_spec.h"
#include "training/state/rate_schedule.h"

// What a checkpoint holds, in three parts. `T` is a Tensor on the host, or a backend::Handle on a device.
namespace ontrain::training {

template <typename T>
struct StateTensor {
  // Empty if only the model file has it: a checkpoint left it out, or it is quantized.
  T value{};
  // A running average of BatchNorm.
  bool statistic = false;
  // A checkpoint of this model cannot lack it.
  bool required = false;
  // Of the model file's tensor, where that is known.
  std::optional<uint64_t> file_hash{};
  // Whether `value` may differ from the model file's.
  bool edited = true;
  // The moving average of `value`, if the optimizer keeps one. Setting `value` ends it.
  T average{};
  // What the proximal term pulls `value` towards: itself, before the first update with that term since it was set.
  // It is never written again.
  T anchor{};
};

template <typename T>
struct Weights {
  // Whether any tensor of the model's file has been trained or set.
  [[nodiscard]] bool HasChangedFileWeights() const {
    return std::ranges::any_of(tensors,
                               [](const auto& entry) { return entry.second.file_hash && entry.second.edited; });
  }

  ByName<StateTensor<T>> tensors;
  AddedLayers added;
  // Every weight of the model is named, as in our checkpoints. ONNX Runtime's may have only some.
  bool complete = false;
  // The checkpoint had names but no values. Any here are stand-ins, until FromBuffer has set them all.
  bool nominal = false;
};

// One parameter's share of the optimizer's state.
template <typename T>
struct Moments {
  std::vector<T> tensors;
  // Its updates: fewer than the optimizer's steps if some brought it no gradient.
  int64_t steps = 0;
};

// An optimizer's state, but for its moments.
struct OptimizerRecord {
  // MomentLayout::kind. Empty if the checkpoint does not say.
  std::string kind;
  std::set<std::string, std::less<>> trainable;
  int64_t step = 0;
  // The rate in the options of the session that began the run, and the one in force.
  std::optional<double> requested_rate;
  std::optional<double> rate;
  std::optional<RateSchedule> schedule;
  // The schedule came from a checkpoint, so that registering it again changes nothing.
  bool schedule_restored = false;
};

// The optimizer of a session that has joined a state, and has not changed it yet.
struct Successor {
  OptimizerRecord record;
  bool keeps_moments = false;
};

// A new session may have another optimizer, rate or trainable set than the state that it is given. Creating it must
// erase nothing, so its record waits as the successor until it first changes the optimizer's state.
template <typename T>
struct OptimizerState {
  // What the state's sessions go by.
  [[nodiscard]] OptimizerRecord& current() { return successor ? successor->record : record; }
  [[nodiscard]] const OptimizerRecord& current() const { return successor ? successor->record : record; }
  // Null if the current optimizer has none for the parameter.
  [[nodiscard]] const Moments<T>* CurrentMoments(const std::string& parameter) const {
    const auto found = moments.find(parameter);
    return found != moments.end() && (!successor || successor->keeps_moments) ? &found->second : nullptr;
  }
  // Whether the successor has no use for the parameter's moments.
  [[nodiscard]] bool IsSpare(const std::string& parameter) const {
    return successor && (!successor->keeps_moments || !successor->record.trainable.contains(parameter));
  }
  // Makes the successor's record the state's, and drops the spare moments. It cannot fail.
  void HandOver() {
    if (!successor) return;
    std::erase_if(moments, [&](const auto& entry) { return IsSpare(entry.first); });
    record = std::move(successor->record);
    successor.reset();
  }
  // For a call that changes the rate or takes a step. A session that trains nothing leaves the record as it is.
  OptimizerRecord& Change() {
    if (!current().trainable.empty()) HandOver();
    return current();
  }

  // These two are what a checkpoint holds.
  OptimizerRecord record;
  ByName<Moments<T>> moments;
  std::optional<Successor> successor;
};

// How far training has come, beside the optimizer's steps.
template <typename T>
struct Progress {
  // With the number of training passes so far, the key of Dropout.
  std::optional<uint64_t> seed;
  int64_t passes = 0;
  // Where the caller's loop stands, in its own words.
  std::string position;
  // Early stopping's copy of the weights.
  ByName<T> best;
};

template <typename T>
struct State {
  Weights<T> weights;
  OptimizerState<T> optimizer;
  Progress<T> progress;
  // The caller's.
  Properties properties;
};

// A state in the host's memory, as it is read, written and resumed.
using HostState = State<Tensor>;

// Fails if the weights are nominal.
void RequireValues(bool nominal);

}  // namespace ontrain::training
