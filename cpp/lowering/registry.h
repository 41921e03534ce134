#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnx/opset.h"

namespace ontrain::lowering {

class Call;

using onnx::kNewestOpset;
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// What an operator does with one of its inputs. The values are the letters of Operator::inputs.
enum class Role : char {
  // A gradient passes through the first four, if they are float.
  kGradient = 'g',    // Data.
  kWeight = 'w',      // A layer's matrix, filter or table.
  kBias = 'b',        // A layer's bias, or a norm's scale.
  kSetting = 'k',     // Data that is not learned where a file stores it: a bound, an initial state, a mask.
  kNoGradient = 'n',  // Data without a gradient, such as indices.
  kQuantized = 'q',   // Likewise the integers, scales or zero points of a quantized tensor.
  kConstant = 'c',    // Its values decide a shape or a branch, and are read while lowering.
  kShapeOnly = 's',   // Only its shape and type matter.
  kStatistic = 'r',   // A running mean or variance.
  kRefused = '-',     // Not supported.
};

constexpr bool PassesGradient(Role role) {
  return role == Role::kGradient || role == Role::kWeight || role == Role::kBias || role == Role::kSetting;
}

// What an operator is, for those who read a model without lowering it.
enum class Kind : uint8_t {
  kOther,
  kRearranging,    // It moves, repeats or converts the elements of its data.
  kQuantizing,     // It turns its first input into integers or back, and keeps the values that those stand for.
  kAveraging,      // Each element of its result is a mean or an extreme of some of its data: pooling, resizing.
  kLookup,         // It picks elements of its first input by index.
  kActivation,     // A function of each element of its first input, or of each row.
  kProduct,        // A matrix product.
  kConvolution,    // Its data and its result have their channels on axis 1.
  kNormalization,  // It keeps the shape of its first input.
  kDropout,        // Random in training, and otherwise its first input.
  kRandom,         // Random in inference too.
  kUnknown,        // Not a standard operator: a custom one, or a function of the model.
};

// One row of the operator table. What it refers to must outlive the registry.
struct Operator {
  std::string_view name;
  // The first opset to which this row applies. It does until another row of that name takes over.
  int since = 1;
  // A Role for each input. A final '*' repeats the last, and "***" the last three in turn.
  std::string_view inputs;
  // The attributes that are handled, between spaces, or "*" for any. "mode=edge|wrap" lists the values too, and
  // "to=type" allows the element types that the core computes with.
  std::string_view attributes;
  void (*lower)(Call& call) = nullptr;
  // Empty for the ONNX domain.
  std::string_view domain = {};
  // For `lower` to read, where one function serves several rows.
  const void* state = nullptr;
  Kind kind = Kind::kOther;

  [[nodiscard]] Role RoleOf(size_t input) const;
};

// The row, with its kind.
constexpr Operator Is(Kind kind, Operator row) {
  row.kind = kind;
  return row;
}

// Operators by domain, name and opset. A session with operators of its own has one from RegistryWith.
class Registry {
 public:
  static const Registry& Standard();

  // Takes the place of a row with the same domain, name and first opset.
  void Add(const Operator& row);
  // Null when there is none.
  [[nodiscard]] const Operator* Find(std::string_view domain, std::string_view name, int64_t opset) const;
  // In no particular order.
  [[nodiscard]] std::vector<const Operator*> All() const;

 private:
  std::unordered_multimap<std::string_view, Operator> rows_by_name_;
};

}  // namespace ontrain::lowering
