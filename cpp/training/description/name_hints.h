#pragma once

#include <cstdint>
#include <string_view>

namespace ontrain::training {

// What a tensor's name suggests. The rules ask this only where its place and its values leave a doubt.
struct NameHints {
  enum class Origin : uint8_t {
    kParameter,  // "fc.weight", "dense/kernel:0"
    kAuthor,     // "cls_token"
    kFolded,     // "onnx::MatMul_12", "const_3": an exporter's name, for a parameter or for anything else
    kTraced,     // "val_12", "/fc/Constant_output_0": an exporter's name for what the code computed
  };

  explicit NameHints(std::string_view name);

  [[nodiscard]] bool is_made_up() const { return origin == Origin::kFolded || origin == Origin::kTraced; }

  Origin origin = Origin::kAuthor;
  // "logit_scale", "gate", "weight"
  bool learned = false;
  // "pixel_std", "eps"
  bool fixed = false;
  // "zeros_like_2": after a call that fills a new tensor with one number.
  bool filled = false;
  // "target_scale"
  bool rescales = false;
};

}  // namespace ontrain::training
