#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/onnx.h"
#include "training/model/added_layers.h"
#include "training/model/linear_layers.h"
#include "training/options.h"

// Low-rank branches beside a model's linear layers.
namespace ontrain::training {

struct LoraLayer {
  [[nodiscard]] Shape a_shape() const { return {settings.rank, base.inputs}; }
  [[nodiscard]] Shape b_shape() const { return {columns.count, settings.rank}; }

  // Under the model's name for the layer.
  LoraSettings settings;
  LinearNode base;
  Columns columns;
  // The name that a checkpoint or an adapter has for it.
  std::string saved_as;
};

// Both give the layers in the model's order. Those that were trained `earlier` are chosen in the form that they had.
// Unless it is named, a layer is left out if it is the output projection, or its matrix is among the `spared`.
std::vector<LoraLayer> ChooseLoraLayers(const std::vector<LinearLayer>& layers, const LoraOptions& options,
                                        const NameSet& spared, const std::vector<LoraLayer>& earlier = {});
// A saved name may have more or fewer leading parts than the model's, as wrappers add them.
std::vector<LoraLayer> MatchLoraLayers(const std::vector<LinearLayer>& layers, const std::vector<LoraSettings>& saved);

// The layers, in runs that share a matrix.
std::vector<std::span<const LoraLayer>> ByMatrix(const std::vector<LoraLayer>& layers);

// The position of the one layer that a saved name stands for, if there is one.
std::optional<size_t> FindSavedModule(const std::vector<LinearLayer>& layers, const std::string& saved);

enum class LoraForm : uint8_t {
  kTraining,
  // Without dropout.
  kInference,
  // ONNX Runtime's: A [inputs, rank] and a scaled B [rank, outputs] are inputs, of rank 0 unless they are fed.
  kInputs,
};

// Adds the nodes, and the initializers without data, whose names get the `prefix`.
void AddLora(onnx::Model& model, const std::vector<LoraLayer>& layers, LoraForm form, const std::string& prefix);

}  // namespace ontrain::training
