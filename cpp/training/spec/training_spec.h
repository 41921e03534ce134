#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/hash.h"
#include "formats/onnx.h"
#include "lowering/registry.h"
#include "training/classes.h"
#include "training/description.h"
#include "training/model/edits.h"
#include "training/model/inputs.h"
#include "training/optimizers/optimizers.h"
#include "training/values.h"

namespace ontrain::training {

class Objective;

template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

// A tensor of the model that the state answers for.
struct WeightSpec {
  Shape dims;
  bool trainable = false;
  // A running average of BatchNorm.
  bool statistic = false;
  // Its values stay in the model, as constants. The state holds only their hash.
  bool quantized = false;
  // Of the tensor in the model's file, if it came from one.
  std::optional<uint64_t> file_hash{};
};

// The model as it trains, or as it predicts.
struct ModelForm {
  // With the added layers, and without the values of the state's tensors.
  std::shared_ptr<const onnx::Model> model;
  ModelInputs inputs;
  // The outputs that are losses which the model computes itself.
  Names own_losses{};
  // The usual outputs: all but a decoder's cache. The predictions are those that are no losses.
  Names outputs{};
  Names predictions{};
  // For TrainingSession::InputNames and OutputNames.
  Names listed_inputs{};
  Names listed_outputs{};
};

// What BatchNormalization does in a training pass.
struct NormalizationPolicy {
  // The layers that use the batch's statistics, and update their running ones.
  enum class Layers : uint8_t { kNone, kTrainable, kAll };

  Layers layers = Layers::kTrainable;
  // The running variance follows the biased estimate.
  bool biased_variance = false;
};

// Other added layers than the session's, for one call.
struct Overlay {
  Edits edits;
  // Under their names in the edited model.
  Feeds tensors;
};

// All that decides what a session computes. A front end makes it, and it never changes. It does not say which front end
// that was.
struct TrainingSpec {
  [[nodiscard]] const ModelForm& form(bool for_training) const { return for_training ? training : inference; }
  // Checks the feeds, and gives the model's inputs among them and those that can be filled in.
  [[nodiscard]] Feeds InputsIn(const Feeds& feeds, const ModelForm& form) const;
  // Those of inference, with an overlay or, for null, with the session's own layers.
  [[nodiscard]] Names Predictions(const Overlay* overlay) const;
  // Adds a warning to the description, if more than LoRA trains beside a reference.
  void WarnOfMovingReference();

  // The model for inference without its added layers, and those layers.
  std::shared_ptr<const onnx::Model> file;
  // If its functions had to be inlined, or its merged decoder opened. Saved runs know a model by how it was before.
  std::optional<Hasher> hash_before_opening;
  Edits edits;
  ModelForm training;
  ModelForm inference;
  std::shared_ptr<const lowering::Registry> registry;

  // What the front end has decided, for callers to see.
  ModelDescription description;
  Classifier classifier;

  ByName<WeightSpec> weights;
  // Those of them that callers see, in flat-buffer order.
  std::vector<ParameterInfo> parameters;

  // Null if there is no loss.
  std::shared_ptr<const Objective> objective;
  // The loss also runs the model without its LoRA.
  bool has_reference = false;
  OptimizerSpec optimizer;
  NormalizationPolicy batch_norm;
  bool dropout = true;
  // It trades time for memory, and changes no result.
  bool recompute = false;
  bool recompute_if_needed = true;
  // The caller gave no loss, and left the optimizer as it is by default.
  bool is_for_predicting = false;

  // Names that feeds may have although the model lacks them, such as targets.
  Names other_feeds;
  // What Predict and exporting give by default, if not the predictions.
  std::optional<Names> default_outputs;
  // See frozen_part.h.
  Names frozen_outputs;
  // The errors for a session that cannot predict, or cannot update. Empty if it can.
  std::string why_no_inference;
  std::string why_no_optimizer;
};

// `outputs` without a decoder's cache and the `losses`; or all of them, if that leaves none.
Names UsualOutputs(const Names& outputs, const ModelInputs& inputs, const Names& losses);

}  // namespace ontrain::training
