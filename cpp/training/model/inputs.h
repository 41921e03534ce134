#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx.h"
#include "training/options.h"
#include "training/values.h"

namespace ontrain::training {

inline constexpr const char* kAttentionMask = "attention_mask";
// In an encoder-decoder, the names of the decoder's own inputs begin so.
inline constexpr const char* kOfDecoder = "decoder_";
inline constexpr const char* kDecoderTokens = "decoder_input_ids";
inline constexpr const char* kDecoderMask = "decoder_attention_mask";
inline constexpr const char* kUseCacheBranch = "use_cache_branch";

// Null if there is none.
const Tensor* FindTensor(const Feeds& feeds, std::string_view name);
// The graph's inputs that have no initializer.
std::vector<onnx::ValueInfo> FedInputs(const onnx::Graph& graph);

// Checks feeds against a model's inputs, and fills in those of transformers that callers may omit.
class ModelInputs {
 public:
  using Role = InputRole;

  struct Input {
    // Callers need not know of these.
    [[nodiscard]] bool IsOfTheCache() const {
      return role == Role::kPast || role == Role::kCacheSwitch || role == Role::kLogitsToKeep ||
             role == Role::kCachePositions;
    }
    // In an encoder-decoder, whether the decoder alone reads it.
    [[nodiscard]] bool IsOfDecoder() const { return IsOfTheCache() || name.starts_with(kOfDecoder); }
    // It holds the keys or values of the encoder's output, which stay the same from token to token.
    [[nodiscard]] bool IsPastOfEncoder() const {
      return role == Role::kPast && name.find(".encoder.") != std::string::npos;
    }

    std::string name;
    DataType type = DataType::kFloat32;
    std::optional<std::vector<onnx::Dimension>> dims;
    Role role = Role::kPlain;
    // None if it belongs to a batch as a whole.
    std::optional<int> batch_axis = 0;
    // An initializer stands in for it when it is not fed.
    bool has_default = false;
    // Of a past input: the axis of its positions, and the output that continues it.
    int time_axis = -1;
    std::string present{};
  };

  ModelInputs() = default;
  ModelInputs(std::vector<Input> inputs, Names cache_outputs)
      : inputs_(std::move(inputs)), cache_outputs_(std::move(cache_outputs)) {}

  // In the model's order and types. An input that is missing and cannot be filled in is left out.
  // Feeds that are `not_inputs`, such as targets, are skipped; any other that the model lacks is refused.
  [[nodiscard]] Feeds Complete(const Feeds& feeds, const Names& not_inputs) const;
  // Complete feeds without data, where every free axis but the batch's has `size`. If the lead input's axis
  // `channel_axis` is free, it has `channels` instead.
  [[nodiscard]] Feeds Placeholders(int64_t size, int channel_axis = 0, int64_t channels = 0) const;

  [[nodiscard]] const std::vector<Input>& all() const { return inputs_; }
  // Null if there is none.
  [[nodiscard]] const Input* Find(std::string_view name) const;
  // The first with this role, or null.
  [[nodiscard]] const Input* Find(Role role) const;
  // Losses read a feed of this name, even if the model has no mask. None has it if the usual name has another role.
  [[nodiscard]] std::string MaskName() const;
  // The outputs that are a decoder's key-value cache.
  [[nodiscard]] const Names& cache_outputs() const { return cache_outputs_; }
  // The input that the others go with, such as input_ids; null if there is none.
  [[nodiscard]] const Input* Lead() const;
  // The input that has the tokens which the model continues: the decoder's, or else the lead. May be empty.
  [[nodiscard]] std::string TokensName() const;
  // The feed that hides some of those tokens, as MaskName.
  [[nodiscard]] std::string TokensMaskName() const {
    return Find(kDecoderTokens) != nullptr ? kDecoderMask : MaskName();
  }
  // As the lead input declares it.
  [[nodiscard]] onnx::Dimension BatchDimension() const;
  [[nodiscard]] std::optional<int64_t> FixedBatchSize() const;

 private:
  [[nodiscard]] std::vector<std::optional<Tensor>> Bind(const Feeds& feeds, const Names& not_inputs) const;

  std::vector<Input> inputs_;
  Names cache_outputs_;
};

// The shape of a past input.
Shape PastShape(const ModelInputs::Input& past, int64_t batch, int64_t length);

}  // namespace ontrain::training
