#include "training/fingerprints.h"

#include <bit>
#include <span>

#include "formats/hash.h"
#include "training/checked_options.h"

namespace ontrain::training {
namespace {

class Digest {
 public:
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

void AddTensor(Digest& digest, const std::string& name, const StoredTensor& tensor, const TrainingState& state) {
  const auto known = state.tensors.find(name);
  const std::optional<uint64_t> hash = known != state.tensors.end() ? known->second.file_hash : std::nullopt;
  digest.AddAll(name);
  digest.Add(hash ? *hash : HashTensor(tensor.data));
}

void AddNode(Digest& digest, const onnx::Node& node, const TrainingState& state) {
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
      AddTensor(digest, node.outputs.empty() ? "" : node.outputs[0], tensor, state);
    }
  }
}

std::string DigestOfModel(const TrainableModel& model) {
  Digest digest;
  for (const onnx::Graph* graph : AllGraphs(model.file().graph)) {
    for (const StoredTensor& tensor : graph->initializers) AddTensor(digest, tensor.name, tensor, model.state());
    for (const onnx::Node& node : graph->nodes) AddNode(digest, node, model.state());
  }
  for (const onnx::Function& function : model.file().functions) {
    for (const onnx::Node& node : function.nodes) AddNode(digest, node, TrainingState());
  }
  digest.AddAll(model.edits().Settings().Describe());
  return digest.ToText();
}

}  // namespace

Fingerprints FingerprintsOf(const TrainableModel& model) {
  Digest trainable;
  for (const ParameterInfo& parameter : model.parameters()) {
    if (parameter.trainable) trainable.AddAll(parameter.name);
  }
  std::string losses;
  for (const LossOptions& loss : model.options().losses) losses += Text(losses.empty() ? "" : " + ", Describe(loss));
  return {DigestOfModel(model), Describe(model.options().optimizer), trainable.ToText(), losses};
}

}  // namespace ontrain::training
