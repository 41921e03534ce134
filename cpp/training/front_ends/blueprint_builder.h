#pragma once

#include <memory>
#include <vector>

#include "training/description/tensor_roles.h"
#include "training/front_ends/blueprint.h"
#include "training/losses/losses.h"

namespace ontrain::training {

// The steps that the front ends share, in the order in which they take them.
class BlueprintBuilder {
 public:
  // `options` have passed CompleteOptions.
  explicit BlueprintBuilder(const TrainingOptions& options);

  [[nodiscard]] TrainingSpec& spec() { return blueprint_.spec; }

  // The `sources` of the `added_outputs`, and the other values of the file that the losses read. Fails if one does not
  // exist.
  [[nodiscard]] Names TrainedValues(const onnx::Model& model, Names sources, const Names& added_outputs) const;

  struct WeightUse {
    // The model needs it as a weight: callers see it, and a checkpoint must have it.
    bool is_parameter = true;
    // The model's file has it, so that a checkpoint may leave it out while it stays the same.
    bool is_in_file = true;
    // It is quantized, so that it stays in the model and the state holds only its hash.
    bool stays_in_model = false;
  };
  // Moves a tensor of the model into the state.
  void AddWeight(FileTensor weight, WeightUse use);
  // A tensor of an added layer.
  void AddNewWeight(ParameterInfo parameter, Tensor value);
  // A tensor that only the saved state has, and that saving is to keep.
  void CarryOver(const std::string& name, const Tensor& value);
  // Leaves the model without the data of the tensors that the state has, so that weights exist once.
  void DropWeights(onnx::Model& model) const;

  // Both with their added layers. They may be one model.
  void SetModels(const std::shared_ptr<const onnx::Model>& training,
                 const std::shared_ptr<const onnx::Model>& inference);
  // The values that the losses read, in the model for training. None unless they all apply it to the feeds as given.
  [[nodiscard]] Names ScoredValues() const;
  Blueprint Finish() { return std::move(blueprint_); }

 private:
  [[nodiscard]] ModelForm FormOf(const std::shared_ptr<const onnx::Model>& model, const Survey& survey) const;
  void CheckInputChoices() const;
  void CheckLossesFit();
  void ListFeedsOfLosses();

  InputChoices input_choices_;
  std::vector<Loss> losses_;
  Blueprint blueprint_;
};

// The inputs that callers know of, which are all but those of a decoder's cache.
Names ListedInputs(const ModelInputs& inputs);

}  // namespace ontrain::training
