#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "backend/backend.h"
#include "compiler/plan_builder.h"
#include "lowering/lower.h"
#include "training/spec/training_spec.h"
#include "training/state/state.h"
#include "training/step/pass.h"

namespace ontrain::training {

// The argument that holds the seed and the pass's number.
inline constexpr const char* kRandomKey = "ontrain.random_key";

// The plan of a pass while it is being built. It has the pass's feeds and the spec's weights as inputs.
class Draft : public PlanBuilder {
 public:
  Draft(const TrainingSpec& spec, const Weights<backend::Handle>& stored, const Pass& pass);

  // The feeds whose names begin with `prefix`, under the rest of their names.
  [[nodiscard]] lowering::Bindings Inputs(std::string_view prefix = "") const;
  // Adds the model on these inputs, and gives the `wanted` values. Applications share the weights, and those on
  // different streams have different Dropout masks.
  std::vector<Value> Apply(const lowering::Bindings& inputs, const Names& wanted, uint64_t stream = 0);
  // Likewise, but in inference mode, without LoRA and without a gradient.
  std::vector<Value> ApplyReference(const lowering::Bindings& inputs, const Names& wanted);
  // Adds the `wanted` values of a graph other than the model.
  std::vector<Value> Lower(const onnx::Model& other, const lowering::Bindings& bindings, const Names& wanted);

  // See lowering::Options.
  void AssumeRoomInCache() { options_.cache_has_room = true; }

  [[nodiscard]] const ModelInputs& declared_inputs() const { return form_.inputs; }
  // The plan is only for estimating memory, and its feeds have no data.
  [[nodiscard]] bool is_estimate() const { return is_estimate_; }
  // The number of examples in these inputs of the model.
  [[nodiscard]] int64_t BatchSize(const lowering::Bindings& inputs) const;
  // Whether the value is a trainable weight, or a view of one.
  [[nodiscard]] bool Trains(Value value) const { return trainable_.contains(value.base().id()); }
  [[nodiscard]] bool DependsOnTrainable(Value value) const;

  // Once only. Whatever has been seeded adds to the trainable weights' gradients.
  Plan Finish(PlanLimits limits, bool recompute);

 private:
  [[nodiscard]] const onnx::Model& model() const { return overlaid_ ? *overlaid_ : *form_.model; }
  std::vector<Value> ApplyModel(const onnx::Model& model, const lowering::Bindings& inputs, lowering::Bindings weights,
                                const Names& wanted, const lowering::Options& options);
  void StageStatistics();

  const TrainingSpec& spec_;
  const ModelForm& form_;
  bool probed_;
  bool is_estimate_ = false;
  std::optional<onnx::Model> overlaid_;
  lowering::Options options_;
  lowering::Bindings feeds_;
  lowering::Bindings weights_;
  std::unordered_set<int> trainable_;
  std::vector<lowering::BatchStatistics> measured_;
};

}  // namespace ontrain::training
