#pragma once

#include <optional>

#include "formats/onnx.h"
#include "lowering/registry.h"
#include "training/description/tensor_roles.h"
#include "training/model/edits.h"
#include "training/options.h"
#include "training/state/state.h"

namespace ontrain::training {

// The head that the options ask for. What they leave open comes from their adapter, or else from the `saved` layers.
std::optional<HeadOptions> ChooseHead(const TrainingOptions& options, const AddedLayers& saved);
// Likewise. An embedding has no weights, so the options may differ from what was saved.
std::optional<EmbeddingOptions> ChooseEmbedding(const TrainingOptions& options, const AddedLayers& saved);
// Renames what the file calls by the names of a head's parameters. Fails if an input has that of an added output.
void FreeNames(onnx::Model& model, const AddedLayers& added);
// Fills in where the head and the embedding read, and gives those values.
Names PlaceOnTop(const Survey& survey, AddedLayers& added, Names& warnings);
EmbeddingLayout FitEmbedding(const Survey& survey, const EmbeddingOptions& embedding, const TrainingOptions& options,
                             ModelDescription& description);
// The chosen head, fitted to the model and added to the description. Fails if it contradicts the adapter's.
HeadLayout FitHead(const Survey& survey, const HeadOptions& head, const TrainingOptions& options,
                   const Weights<Tensor>& saved, ModelDescription& description);
// The LoRA layers, chosen as the head is. Fails if the model has tensors of their names already.
std::vector<LoraLayer> ChooseLora(const Survey& survey, const std::vector<FileTensor>& tensors,
                                  const TrainingOptions& options, const AddedLayers& saved);
// The layers that the adapter replaces whole, or else those that the `saved` layers do.
std::vector<ReplacedLayer> ChooseReplaced(const onnx::Model& model, const TrainingOptions& options,
                                          const AddedLayers& saved, const std::vector<LoraLayer>& lora);

// One error for all that cannot run, if the wanted values need any of it.
void RefuseBlockers(const onnx::Model& model, const lowering::Registry& registry, const Names& wanted);

}  // namespace ontrain::training
