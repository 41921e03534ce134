#pragma once

#include <string_view>
#include <vector>

#include "lowering/registry.h"
#include "onnx/graph_index.h"

// What the rows of the standard operators say about a model's nodes. No trait depends on the opset.
namespace ontrain::lowering {

Kind KindOf(const onnx::Node& node);
// Every input of an unknown operator counts as data.
Role RoleOf(const onnx::Node& node, size_t input);
inline Role RoleOf(const onnx::Reader& reader) { return RoleOf(*reader.node, reader.input); }
// Whether the node itself is given a bias.
bool HasBias(const onnx::Node& node);

// The nodes that compute with a value, behind any that only rearrange it.
std::vector<onnx::Reader> ConsumersOf(std::string_view value, const onnx::GraphIndex& index);

// These values, and all of the main graph that depend on their elements or, with `by_shape`, even on their shapes.
NameSet Downstream(const onnx::Graph& graph, const onnx::GraphIndex& index, Names pending, bool by_shape = false);

}  // namespace ontrain::lowering
