#pragma once

#include "base/names.h"
#include "formats/onnx.h"
#include "lowering/registry.h"

// A loss of the caller's, as an ONNX graph. Its inputs are feeds, of any type and shape, and its one output is the mean
// loss of the batch. Its nodes are in order, and may be these two of the domain "ontrain":
//
// Model   applies the model. The attributes `inputs` and `outputs` have the model's names for the node's. In place of
//         inputs, `part` names the nested feeds to take, with "" for the feeds themselves. With `reference` = 1 it runs
//         in inference mode, without LoRA and without a gradient.
// Detach  passes its input on, and no gradient back.
namespace ontrain::training {

// Begins the names of the feeds that it reads in a pass, where they keep the types that they were given in.
inline constexpr const char* kPrefixOfExpressionFeeds = "ontrain.expression:";

// Fails unless it is such a graph, and these operators can run it.
void CheckExpression(const onnx::Model& expression, const lowering::Registry& registry);

// Each `part` that it names.
Names PartsOfExpression(const onnx::Model& expression);
// The values of the model that it reads.
Names OutputsOfExpression(const onnx::Model& expression);
bool HasReference(const onnx::Model& expression);

}  // namespace ontrain::training
