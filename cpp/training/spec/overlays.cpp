#include "training/spec/overlays.h"

namespace ontrain::training {

Overlay Overlays::For(const LoraAdapter* adapter) {
  constexpr const char* kPrefix = "ontrain.adapter.";
  Overlay overlay;
  Edits& edits = overlay.edits;
  edits.embedding = spec_.edits.embedding;
  if (adapter == nullptr) return overlay;
  if (!linear_layers_) linear_layers_ = FindLinearLayers(spec_.file->graph);
  edits.lora = MatchLoraLayers(*linear_layers_, adapter->layers().lora);
  edits.replaced = MatchReplacedLayers(*linear_layers_, adapter->layers().replaced, edits.lora);
  edits.lora_prefix = kPrefix;
  edits.head = spec_.edits.head;
  if (const std::optional<HeadOptions>& head = adapter->layers().head) {
    if (!adapter_head_ || adapter_head_->settings != *head) {
      RequireValue(spec_.file->graph, head->from, "The adapter's head.from");
      adapter_head_ = LayOutHead(Survey(*spec_.file), *spec_.registry, spec_.inference.inputs, *head,
                                 FindTensor(adapter->tensors(), ParametersOfHead(*head, 0)[0].name));
    }
    edits.head = adapter_head_;
    edits.head_prefix = kPrefix;
  }
  if (const std::optional<EmbeddingOptions>& embedding = adapter->layers().embedding) {
    if (!adapter_embedding_ || adapter_embedding_->settings != *embedding) {
      RequireValue(spec_.file->graph, embedding->from, "The adapter's embedding.from");
      adapter_embedding_ = LayOutEmbedding(Survey(*spec_.file), *spec_.registry, spec_.inference.inputs, *embedding);
    }
    edits.embedding = adapter_embedding_;
  }
  overlay.tensors = edits.ValuesIn(adapter->tensors());
  for (NamedTensor& tensor : overlay.tensors) tensor.name.insert(0, kPrefix);
  return overlay;
}

}  // namespace ontrain::training
