#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "training/description/survey.h"

namespace ontrain::training {

// What the nodes that compute with a stored tensor take it for.
struct TensorPlace {
  // From the weakest sign of a weight to the strongest.
  enum class Use : uint8_t {
    kSetting,  // A bound, a fill value or an initial state.
    kOperand,
    kNorm,  // A scale or a shift of normalised values.
    kLayer,
  };

  TensorPlace(const Survey& survey, const std::string& name, const StoredTensor& tensor);

  // Of its first consumer.
  [[nodiscard]] std::string_view op() const {
    return consumers.empty() ? std::string_view() : consumers[0].node->op_type;
  }

  std::vector<onnx::Reader> consumers;
  // The strongest.
  Use use = Use::kSetting;
  // At most one axis is longer than 1.
  bool is_vector = false;
  // It is a bias, belongs to a norm, or is another vector that is no layer's matrix.
  bool is_bias_or_norm = false;
  // It holds the values, scales or zero points of a quantized layer.
  bool is_quantized = false;
  // The operators that read the result of its first consumer.
  Names next_operators;
  // The node that computes the first input of that consumer. It may be null.
  const onnx::Node* before = nullptr;
  // The data that its first consumer shifts or scales by it, if that is what the consumer does.
  const std::string* adjusted = nullptr;
};

}  // namespace ontrain::training
