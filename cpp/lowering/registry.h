#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ontrain::lowering {

class Call;

// The newest version of the ONNX domain whose operators are known here.
inline constexpr int kNewestOpset = 29;
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// What an operator does with one of its inputs. The values are the letters of Operator::inputs.
enum class Role : char {
  kGradient = 'g',    // Data through which a gradient passes, if it is float.
  kNoGradient = 'n',  // Data without one: indices, masks, quantization scales.
  kConstant = 'c',    // Its values decide a shape or a branch, and are read while lowering.
  kShapeOnly = 's',   // Only its shape and type matter.
  kStatistic = 'r',   // A running mean or variance.
  kRefused = '-',     // Not supported.
};

// One row of the operator table. What it refers to must outlive the registry.
struct Operator {
  std::string_view name;
  // The first opset to which this row applies. It does until another row of that name takes over.
  int since = 1;
  // A Role for each input. A final '*' repeats the last.
  std::string_view inputs;
  // The attributes that are handled, between spaces, or "*" for any. "mode=edge|wrap" lists the values too, and
  // "to=type" allows the element types that the core computes with.
  std::string_view attributes;
  void (*lower)(Call& call) = nullptr;
  // Empty for the ONNX domain.
  std::string_view domain = {};
  // For `lower` to read, where one function serves several rows.
  const void* state = nullptr;

  [[nodiscard]] Role RoleOf(size_t input) const;
};

// Operators by domain, name and opset. A session with operators of its own adds them to a copy of Standard().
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
