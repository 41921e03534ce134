#pragma once

#include <cstdint>
#include <optional>
#include <string>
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
  // Fails with `code` on a value that is out of range.
  void Check(ErrorCode code) const;

  std::string module;
  int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
};

// What a checkpoint or an adapter adds to a model, in terms that do not depend on the model's file.
struct AddedLayers {
  // Equal exactly when the settings are.
  [[nodiscard]] std::string Describe() const;
  void WriteTo(Properties& properties) const;
  static AddedLayers ReadFrom(const Properties& properties);

  std::optional<HeadOptions> head;
  std::vector<LoraSettings> lora;
};

}  // namespace ontrain::training
