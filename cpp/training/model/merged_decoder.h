#pragma once

#include <string>

#include "formats/onnx.h"
#include "onnx/graph_index.h"

// Optimum's merged decoder is one If, whose branches are two exports of a model: with a cache, and without.
namespace ontrain::training {

bool IsMergedDecoder(const onnx::Graph& graph);

// The two exports use the same names for different values. This gives each value a name of its own, so that the rules
// which follow names stay in one branch. It also makes the output layer's input a result of the If, for a head to read.
void OpenMergedDecoder(onnx::Graph& graph);

// That result, if the node is such an If. Otherwise null.
const std::string* FeaturesOfMergedDecoder(const onnx::Node& node, const onnx::GraphIndex& index);

}  // namespace ontrain::training
