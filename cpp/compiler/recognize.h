#pragma once

#include "graph/graph.h"

namespace ontrain {

// The fused form of a value that completes an exported norm, activation or attention; otherwise the value itself.
// Called on each ONNX node's results as they are lowered, before anything reads the parts.
Value Recognize(Value value);

}  // namespace ontrain
