#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "training/options.h"

// What a file does not say, and the library has worked out. docs/decisions.md has the rules.
namespace ontrain {

enum class TensorRole : uint8_t {
  kWeight,
  // A running average of BatchNorm.
  kStatistic,
  // A mask, a table, a normaliser: it trains only for those who name it exactly.
  kConstant,
  // The values, scales or zero points of a quantized layer.
  kQuantized,
};

struct TensorInfo {
  std::string name;
  std::string module;
  Shape dims;
  TensorRole role = TensorRole::kWeight;
  std::string reason;
  bool trainable = false;
};

struct InputInfo {
  std::string name;
  InputRole role = InputRole::kPlain;
  // None if it belongs to a batch as a whole.
  std::optional<int> batch_axis;
};

struct HeadInfo {
  std::string from;
  Pooling pool = Pooling::kMean;
  int64_t features = 0;
  int axis = 1;
};

struct LossInfo {
  std::string output;
  // None for a loss that takes any numbers.
  std::optional<Scores> takes;
  // An example's loss depends on the others of its batch, so that smaller batches do not add up to a larger one.
  bool couples_examples = false;
};

struct ModelDescription {
  // The file's float and quantized tensors, and then those of added layers.
  std::vector<TensorInfo> tensors;
  std::vector<InputInfo> inputs;
  std::vector<InputInfo> targets;
  std::optional<HeadInfo> head;
  std::vector<LossInfo> losses;
  // The doubtful decisions. Each names the option that overrides it.
  Names warnings;
  std::optional<HeadInfo> embedding{};
  // Empty if the classes have no names.
  Names classes{};
  // Empty unless an optional back end was decided on.
  std::string backend_reason{};
};

}  // namespace ontrain
