#include "training/front_ends/remake.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "training/export.h"

namespace ontrain::training {

struct Remaker::Memory {
  std::function<bool(std::string_view)> predicate;
  NameSet matches;
};

Remaker::Remaker(TrainingOptions& options) {
  const auto remember = [&](std::vector<Pattern>& patterns) {
    for (Pattern& pattern : patterns) {
      if (!pattern.predicate) continue;
      const auto memory = memories_.emplace_back(std::make_shared<Memory>(Memory{std::move(pattern.predicate), {}}));
      pattern.predicate = [memory](std::string_view name) {
        if (memory->predicate && memory->predicate(name)) memory->matches.emplace(name);
        return memory->matches.contains(std::string(name));
      };
    }
  };
  remember(options.trainable.patterns);
  remember(options.frozen);
  for (ParameterGroup& group : options.optimizer.groups) remember(group.match);
  if (options.lora) remember(options.lora->targets);
  options_ = options;
  options_.checkpoint_state = nullptr;
  options_.adapter = nullptr;
}

void Remaker::ForgetPredicates() {
  for (const std::shared_ptr<Memory>& memory : memories_) memory->predicate = nullptr;
}

std::optional<Blueprint> Remaker::Remake(const TrainingSpec& spec, const HostState& own, HostState saved,
                                         bool follows_lora) const {
  if (own.weights.HasChangedFileWeights()) return {};

  // The session keeps the kinds of added layer that it has, also those that came from an adapter or a checkpoint.
  TrainingOptions options = options_;
  AddedLayers& layers = saved.weights.added;
  if (!options.head || !layers.head) layers.head = own.weights.added.head;
  if (!options.embedding || !layers.embedding) layers.embedding = own.weights.added.embedding;
  layers.replaced = own.weights.added.replaced;
  if (options.lora && !layers.lora.empty()) {
    if (follows_lora) options.lora->open.targets = options.lora->targets.empty();
  } else {
    options.lora.reset();
    layers.lora = own.weights.added.lora;
  }
  onnx::Model model = *spec.file;
  PlaceWeights(model, own.weights);
  Blueprint blueprint = FromPlainModel(std::move(model), std::move(options), saved);
  blueprint.spec.hash_before_opening = spec.hash_before_opening;

  HostState& state = blueprint.state;
  for (auto& [name, tensor] : state.weights.tensors) {
    const auto found = own.weights.tensors.find(name);
    if (found == own.weights.tensors.end() || tensor.file_hash) continue;
    if (found->second.value.shape() == tensor.value.shape()) tensor.value = found->second.value;
  }
  OptimizerRecord record = own.optimizer.current();
  record.trainable = std::move(state.optimizer.record.trainable);
  state.optimizer.record = std::move(record);
  state.progress = own.progress;
  state.properties = own.properties;
  return blueprint;
}

bool AreDecidedAlike(const Weights<Tensor>& own, const Weights<Tensor>& saved) {
  const auto same_name = [](const auto& a, const auto& b) { return a.first == b.first; };
  return AddedLayers{{}, own.added.lora}.Describe() == AddedLayers{{}, saved.added.lora}.Describe() &&
         std::equal(own.tensors.begin(), own.tensors.end(), saved.tensors.begin(), saved.tensors.end(), same_name) &&
         (!own.added.head || !saved.added.head || own.added.head->from == saved.added.head->from);
}

}  // namespace ontrain::training
