#pragma once

#include <cstdint>
#include <string>

#include "formats/onnx.h"
#include "lowering/registry.h"
#include "training/description/survey.h"
#include "training/model/inputs.h"
#include "training/options.h"

// A new linear layer on a model's features.
namespace ontrain::training {

inline constexpr const char* kHeadWeight = "head.weight";
inline constexpr const char* kHeadBias = "head.bias";
inline constexpr const char* kHeadOutput = "logits";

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

// `options.from` is a value of the model. The model's weights need no data. A head that has been trained, with the
// weight `trained`, keeps its number of features.
HeadLayout LayOutHead(const Survey& survey, const lowering::Registry& registry, const ModelInputs& inputs,
                      HeadOptions options, const Tensor* trained);

// Adds the nodes, and the initializers without data, whose names get the `prefix`.
void AddHead(onnx::Model& model, const HeadLayout& head, const std::string& prefix);

}  // namespace ontrain::training
