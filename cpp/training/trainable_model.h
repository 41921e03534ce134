#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/onnx.h"
#include "training/checkpoint_state.h"
#include "training/model/edits.h"
#include "training/model/inputs.h"
#include "training/model/weights.h"
#include "training/options.h"
#include "training/state/training_state.h"

namespace ontrain::training {

// Other added layers than the session's, for one call.
struct Overlay {
  Edits edits;
  // Under their names in the edited model.
  Feeds tensors;
};

// A model with its added layers, whose weights have moved into a CheckpointState.
class TrainableModel {
 public:
  struct Bound {
    std::string name;
    StateTensor* tensor = nullptr;
  };

  TrainableModel(onnx::Model model, TrainingOptions options);
  TrainableModel(const TrainableModel&) = delete;
  TrainableModel& operator=(const TrainableModel&) = delete;

  // Checked, and without what only creating needs.
  [[nodiscard]] const TrainingOptions& options() const { return options_; }
  // For inference, before and after the edits, and for training.
  [[nodiscard]] const onnx::Model& file() const { return *file_; }
  [[nodiscard]] const Edits& edits() const { return edits_; }
  [[nodiscard]] const onnx::Model& edited(bool training) const { return training ? *for_training_ : *for_inference_; }
  [[nodiscard]] const ModelInputs& inputs(bool training) const { return inputs_[training ? 1 : 0]; }

  [[nodiscard]] const std::vector<ParameterInfo>& parameters() const { return parameters_; }
  // The tensors that take the place of the model's: first those of `parameters`, in their order.
  [[nodiscard]] const std::vector<Bound>& tensors() const { return tensors_; }
  [[nodiscard]] const std::shared_ptr<CheckpointState>& checkpoint_state() const { return checkpoint_state_; }
  [[nodiscard]] TrainingState& state() const { return checkpoint_state_->contents(); }

  // Checks the feeds, and gives the model's inputs among them and those that can be filled in.
  [[nodiscard]] Feeds InputsIn(const Feeds& feeds, bool training) const;
  // The outputs that a call gives unless it is told which.
  [[nodiscard]] Names DefaultOutputs(bool training, bool with_own_loss, const Overlay* overlay = nullptr) const;
  [[nodiscard]] const std::string& OutputOf(const LossOptions& loss, bool training) const;
  // Null stands for the base model.
  [[nodiscard]] Overlay OverlayFor(const LoraAdapter* adapter);

 private:
  // Takes the weights out of `model`, and gives the state that they make with the added ones.
  TrainingState TakeWeights(onnx::Model& model, std::vector<Weight> weights, const NameSet& needed);
  void AddNewWeights(TrainingState& state);
  void Attach(TrainingState fresh);

  TrainingOptions options_;
  std::shared_ptr<const onnx::Model> file_;
  Edits edits_;
  std::shared_ptr<const onnx::Model> for_inference_;
  std::shared_ptr<const onnx::Model> for_training_;
  std::vector<ModelInputs> inputs_;
  Names not_inputs_;

  std::vector<ParameterInfo> parameters_;
  std::vector<Bound> tensors_;
  std::shared_ptr<CheckpointState> checkpoint_state_;
  std::shared_ptr<int> lease_;

  // Worked out when an adapter first needs them.
  std::optional<std::vector<LinearLayer>> linear_layers_;
  std::optional<HeadLayout> adapter_head_;
};

}  // namespace ontrain::training
