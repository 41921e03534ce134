#pragma once

#include "graph/graph.h"

// Checks of operands that several shape rules share. They fail with kInvalidArgument, or kUnsupported for a type.
namespace ontrain {

void RequireFloat(Value x, const char* operation);
void RequireSameType(Value a, Value b);
void RequireShape(Value x, const Shape& shape, const char* role);
// Contiguous float32 of this shape. Null stays null.
Value DenseFloats(Value x, const Shape& shape, const char* role);
// Contiguous int64, from any integer type.
Value DenseIndices(Value indices);
// A region of `counts` elements that lies within `shape`, with the starts and steps that do not matter made 0 and 1.
Region CheckRegion(Region region, const Shape& counts, const Shape& shape);

}  // namespace ontrain
