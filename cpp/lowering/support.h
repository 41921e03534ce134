#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "formats/onnx.h"
#include "lowering/registry.h"

// Whether a node is supported: one judgement for both the list of blockers and lowering itself.
namespace ontrain::lowering {

// An attribute's value, which inside a function may be its caller's. Null where there is none, or none is known.
using AttributeResolver = FunctionRef<const onnx::Attribute*(const onnx::Attribute&)>;

// Why a node that matches `row` cannot be lowered: nothing, if it can.
std::vector<std::string> Objections(const onnx::Node& node, const Operator& row, int64_t opset,
                                    AttributeResolver resolve);
// Why no row matches a node.
std::string ExplainAbsence(const onnx::Node& node, const Registry& registry, int64_t opset);

constexpr bool IsFourBit(StoredType type) { return type == StoredType::kInt4 || type == StoredType::kUint4; }
// Whether a model may hold tensors of this type.
bool CanStore(StoredType type);
// The type that an attribute such as Cast's `to` names; kUndefined for a number that cannot be one.
StoredType TypeFromNumber(int64_t number);

}  // namespace ontrain::lowering
