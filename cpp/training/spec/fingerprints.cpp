#include "training/spec/fingerprints.h"

#include <bit>
#include <span>

#include "formats/hash.h"
#include "training/losses/objective.h"

namespace ontrain::training {
namespace {

class Digest {
 public:
  explicit Digest(Hasher hasher = {}) : hasher_(hasher) {}

  [[nodiscard]] const Hasher& hasher() const { return hasher_; }
  void Add(uint64_t number) { hasher_.Write(std::as_bytes(std::span(&number, 1))); }
  template <typename Array>
  void AddAll(const Array& values) {
    Add(values.size());
    hasher_.Write(std::as_bytes(std::span(values)));
  }
  [[nodiscard]] std::string ToText() const { return Text(hasher_.Digest() >> 1U); }

 private:
  Hasher hasher_;
};

void AddTensor(Digest& digest, const std::string& name, const StoredTensor& tensor, const ByName<WeightSpec>& weights) {
  const auto known = weights.find(name);
  const std::optional<uint64_t> hash = known != weights.end() ? known->second.file_hash : std::nullopt;
  digest.AddAll(name);
  digest.Add(hash ? *hash : HashTensor(tensor.data));
}

void AddNode(Digest& digest, const onnx::Node& node, const ByName<WeightSpec>& weights) {
  digest.AddAll(node.op_type);
  for (const std::string& input : node.inputs) digest.AddAll(input);
  for (const std::string& output : node.outputs) digest.AddAll(output);
  for (const onnx::Attribute& attribute : node.attributes) {
    digest.AddAll(attribute.name);
    digest.Add(std::bit_cast<uint32_t>(attribute.f));
    digest.Add(static_cast<uint64_t>(attribute.i));
    digest.AddAll(attribute.s);
    digest.AddAll(attribute.floats);
    digest.AddAll(attribute.ints);
    for (const StoredTensor& tensor : attribute.tensors) {
      AddTensor(digest, node.outputs.empty() ? "" : node.outputs[0], tensor, weights);
    }
  }
}

Hasher HashWith(const onnx::Model& model, const ByName<WeightSpec>& weights) {
  Digest digest;
  for (const onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const StoredTensor& tensor : graph->initializers) AddTensor(digest, tensor.name, tensor, weights);
    for (const onnx::Node& node : graph->nodes) AddNode(digest, node, weights);
  }
  for (const onnx::Function& function : model.functions) {
    for (const onnx::Node& node : function.nodes) AddNode(digest, node, {});
  }
  return digest.hasher();
}

std::string DigestOf(const onnx::Model& model, const TrainingSpec& spec) {
  Digest digest(spec.hash_before_opening ? *spec.hash_before_opening : HashWith(model, spec.weights));
  digest.AddAll(spec.edits.Settings().Describe());
  return digest.ToText();
}

std::string Describe(const NormalizationPolicy& policy) {
  using enum NormalizationPolicy::Layers;
  const char* layers = policy.layers == kAll ? "always" : "auto";
  return Text(policy.layers == kNone ? "frozen" : layers, policy.biased_variance ? " biased" : "");
}

}  // namespace

Hasher HashOf(const onnx::Model& model) { return HashWith(model, {}); }

Fingerprints FingerprintsOf(const TrainingSpec& spec) {
  Digest trainable;
  for (const ParameterInfo& parameter : spec.parameters) {
    if (parameter.trainable) trainable.AddAll(parameter.name);
  }
  const std::string model = DigestOf(*spec.file, spec);
  const bool has_two_graphs = spec.training.model != spec.inference.model;
  return {.model = model,
          .optimizer = spec.why_no_optimizer.empty() ? spec.optimizer.Describe() : "",
          .trainable = trainable.ToText(),
          .loss = spec.objective ? spec.objective->Describe() : "",
          .training_graph = has_two_graphs ? DigestOf(*spec.training.model, spec) : model,
          .batch_norm = Describe(spec.batch_norm),
          .dropout = spec.dropout ? "true" : "false"};
}

Names Differences(const Fingerprints& earlier, const Fingerprints& present) {
  Names differences;
  const auto differs = [&](std::string Fingerprints::* part) {
    return !(earlier.*part).empty() && !(present.*part).empty() && earlier.*part != present.*part;
  };
  const auto compare_readable = [&](std::string Fingerprints::* part, const char* what) {
    if (differs(part)) differences.push_back(Text(what, " (", earlier.*part, ", now ", present.*part, ")"));
  };
  if (differs(earlier.training_graph.empty() ? &Fingerprints::model : &Fingerprints::training_graph)) {
    differences.emplace_back("another model, head or LoRA setting");
  }
  compare_readable(&Fingerprints::loss, "another loss");
  compare_readable(&Fingerprints::optimizer, "another optimizer, or other optimizer settings");
  if (differs(&Fingerprints::trainable)) differences.emplace_back("another trainable set");
  compare_readable(&Fingerprints::batch_norm, "another setting of batchNorm");
  compare_readable(&Fingerprints::dropout, "another setting of dropout");
  return differences;
}

}  // namespace ontrain::training
