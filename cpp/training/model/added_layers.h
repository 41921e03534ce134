#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "formats/properties.h"
#include "training/options.h"

namespace ontrain::training {

// One layer's y = base(x) + scale * B(A(dropout(x))), with A [rank, inputs] and B [outputs, rank] as in PEFT.
struct LoraSettings {
  [[nodiscard]] double scale() const { return alpha / static_cast<double>(rank); }
  [[nodiscard]] std::string a_name() const { return module + ".lora_A.weight"; }
  [[nodiscard]] std::string b_name() const { return module + ".lora_B.weight"; }
  // Fails with `code` on a value that is out of range. The error puts `prefix` before the setting's name.
  void Check(ErrorCode code, std::string_view prefix = "LoRA's ") const;

  std::string module;
  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
};

// A whole linear layer in place of the model's, as PEFT's modules_to_save has it: [outputs, inputs], and [outputs].
struct ReplacementSettings {
  [[nodiscard]] std::string weight_name() const { return module + ".modules_to_save.weight"; }
  [[nodiscard]] std::string bias_name() const { return module + ".modules_to_save.bias"; }

  std::string module;
  bool bias = false;
};

constexpr Pooling ResolvedPooling(Pooling pool) { return pool == Pooling::kDefault ? Pooling::kMean : pool; }

// What a checkpoint or an adapter adds to a model, in terms that do not depend on the model's file.
struct AddedLayers {
  // Equal exactly when the settings are.
  [[nodiscard]] std::string Describe() const;
  // Those of the head, and then the embedding.
  [[nodiscard]] Names Outputs() const;
  // Fails, naming the option, unless these layers compute with the `saved` weights what those were trained for. They
  // may be more layers, more classes or another dropout. `source` is what the error calls the weights' origin.
  void RequireContinues(const AddedLayers& saved, std::string_view source) const;
  void WriteTo(Properties& properties) const;
  static AddedLayers ReadFrom(const Properties& properties);

  std::optional<HeadOptions> head;
  std::vector<LoraSettings> lora;
  std::vector<ReplacementSettings> replaced{};
  std::optional<EmbeddingOptions> embedding{};
  // They were trained to score each class by itself. That changes no result, so Describe leaves it out.
  bool is_multi_label = false;
};

// Fails with `code` on a value that is out of range, or on two that contradict one another.
void CheckHead(const HeadOptions& head, ErrorCode code);

}  // namespace ontrain::training
