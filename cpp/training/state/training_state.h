#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "formats/checkpoint.h"
#include "formats/properties.h"
#include "training/checkpoint_state.h"
#include "training/model/added_layers.h"
#include "training/state/schedule.h"

namespace ontrain::training {

inline constexpr double kDefaultLearningRate = 1e-3;

struct StateTensor {
  // Without data if only the model file has it: a checkpoint left it out, or it is quantized.
  Tensor value;
  bool trainable = false;
  bool statistic = false;
  // A checkpoint of this model cannot lack it.
  bool required = false;
  // Of the model file's tensor, where that is known.
  std::optional<uint64_t> file_hash;
  // Whether `value` may differ from the model file's.
  bool edited = true;
  // None until its first update.
  std::vector<Tensor> moments;
  // Its updates: fewer than the optimizer's steps if some brought it no gradient.
  int64_t steps = 0;
  Tensor best;
};

// All that a run needs beside its tensors in order to go on alike.
struct RunState {
  // "adam" or "sgd": whose moments these are. Empty if unknown.
  std::string optimizer;
  // The rate in the options of the session that began the run, and the one in force.
  std::optional<double> requested_rate;
  std::optional<double> rate;
  std::optional<Schedule> schedule;
  // The schedule came from a checkpoint, so that registering it again changes nothing.
  bool schedule_restored = false;
  int64_t step = 0;
  // With the number of training passes so far, the key of Dropout.
  std::optional<uint64_t> seed;
  int64_t passes = 0;
  std::string progress;
};

// What a CheckpointState holds.
struct TrainingState {
  // Sessions point into it, so its entries stay while one lives.
  std::map<std::string, StateTensor, std::less<>> tensors;
  // The caller's.
  Properties properties;
  RunState run;
  AddedLayers added;
  // It names every weight of its model, as ours do. ONNX Runtime's may have only some.
  bool complete = false;
  // It came from a nominal checkpoint, and any values are stand-ins until FromBuffer has set them all.
  bool nominal = false;

  // Counts the changes of weights, and those of them that the caller made.
  int64_t version = 0;
  int64_t weight_edits = 0;
  // Each session that trains this state holds a copy.
  std::shared_ptr<int> lease = std::make_shared<int>();
};

// Fails if the state is nominal.
void RequireValues(const TrainingState& state);

// The file shares the tensors.
Checkpoint ToCheckpoint(const TrainingState& state, const SaveOptions& options);
TrainingState FromCheckpoint(Checkpoint checkpoint);

// Gives `live` the tensors and the run of `saved`, whose data it then shares. Fails, naming a tensor, if `saved` is of
// another model; `live` is then of no use.
void Resume(TrainingState& live, const TrainingState& saved);

// A copy of `tensor` that begins with the elements of `leading`.
Tensor WithLeadingRows(const Tensor& tensor, const Tensor& leading);

}  // namespace ontrain::training
