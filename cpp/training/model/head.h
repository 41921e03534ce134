#pragma once

#include <cstdint>
#include <string>

#include "formats/onnx.h"
#include "lowering/registry.h"
#include "training/description/survey.h"
#include "training/model/inputs.h"
#include "training/options.h"

// What may be added on top of a model's features: a head, which has weights, and an embedding, which only pools them.
namespace ontrain::training {

inline constexpr const char* kHeadWeight = "head.weight";
inline constexpr const char* kHeadBias = "head.bias";
inline constexpr const char* kHeadOutput = "logits";
inline constexpr const char* kStartOutput = "start_logits";
inline constexpr const char* kEndOutput = "end_logits";
inline constexpr const char* kEmbeddingOutput = "embedding";

struct HeadLayout {
  // With `from` and `mask` filled in.
  HeadOptions settings;
  int64_t features = 0;
  // Of the value that it reads, whose features are on axis 1 or on the last.
  int rank = 2;
  bool channels_first = false;
  bool is_axis_doubtful = false;
  // The rank is not known, so the value is reshaped to rank 3 first.
  bool flattens = false;
  // The value is [positions, batch, features].
  bool time_major = false;
  // The mask applies to its positions.
  bool masked = false;
  // The scale and zero point, if the value is quantized.
  Names quantization{};
  std::string batch_symbol{};
};

struct EmbeddingLayout {
  // With `from` filled in.
  EmbeddingOptions settings;
  HeadLayout features;
};

// `options.from` is a value of the model. The model's weights need no data. A head that has been trained, with the
// first weight `trained`, keeps its number of features. `option` is what errors call it.
HeadLayout LayOutHead(const Survey& survey, const lowering::Registry& registry, const ModelInputs& inputs,
                      HeadOptions options, const Tensor* trained, const char* option = "head");
EmbeddingLayout LayOutEmbedding(const Survey& survey, const lowering::Registry& registry, const ModelInputs& inputs,
                                const EmbeddingOptions& options);

Names OutputsOfHead(const HeadOptions& head);
// The weight and then the bias of each linear layer, first to last.
std::vector<ParameterInfo> ParametersOfHead(const HeadOptions& head, int64_t features);

// These read the value `x` in place of the layout's `from`, and put their outputs first. The head's initializers have
// no data, and their names get the `prefix`.
void AddHead(onnx::Model& model, const HeadLayout& head, const std::string& x, const std::string& prefix, bool dropout);
void AddEmbedding(onnx::Model& model, const EmbeddingLayout& embedding, const std::string& x);

}  // namespace ontrain::training
