#include "training/spec/training_spec.h"

#include <algorithm>

#include "onnx/graph_tools.h"
#include "training/spec/frozen_part.h"

namespace ontrain::training {

Feeds TrainingSpec::InputsIn(const Feeds& feeds, const ModelForm& form) const {
  Feeds own = feeds;
  Feeds frozen = TakeFrozenFeeds(own);
  // One that was computed before the trainable set changed might now cut off a gradient.
  std::erase_if(frozen, [&](const NamedTensor& feed) { return !Contains(frozen_outputs, feed.name); });
  Feeds complete = form.inputs.Complete(own, other_feeds);
  complete.insert(complete.end(), frozen.begin(), frozen.end());
  return complete;
}

Names TrainingSpec::Predictions(const Overlay* overlay) const {
  if (overlay == nullptr) return inference.predictions;
  Names outputs = NamesOf(file->graph.outputs);
  const Names added = overlay->edits.Outputs();
  std::erase_if(outputs, [&](const std::string& name) { return Contains(added, name); });
  outputs.insert(outputs.begin(), added.begin(), added.end());
  return UsualOutputs(outputs, inference.inputs, inference.own_losses);
}

void TrainingSpec::WarnOfMovingReference() {
  constexpr const char* kWarning =
      "The loss's reference is the model without any LoRA, so it moves with the other weights that train. To keep it "
      "fixed, train `lora` alone.";
  const auto moves = [](const ParameterInfo& parameter) {
    return parameter.trainable && parameter.name.find(".lora_") == std::string::npos;
  };
  if (has_reference && std::ranges::any_of(parameters, moves) && !Contains(description.warnings, kWarning)) {
    description.warnings.emplace_back(kWarning);
  }
}

Names UsualOutputs(const Names& outputs, const ModelInputs& inputs, const Names& losses) {
  Names usual = outputs;
  std::erase_if(
      usual, [&](const std::string& name) { return Contains(inputs.cache_outputs(), name) || Contains(losses, name); });
  return usual.empty() ? outputs : usual;
}

}  // namespace ontrain::training
