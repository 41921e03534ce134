#pragma once

#include <cstdint>

#include "graph/graph.h"

// One plan for many tokens, for a decoder that takes its positions from the size of its cache. The cache is given free
// slots after its positions. Wherever the model reads such a size, it gets the number of positions on each run, while
// shapes go by the slots. The operations that would mistake a free slot for a position ask here.
namespace ontrain {

// `past` is int64 []: the number of cached positions, which must evaluate as the number of slots. No other axis of the
// model may have that size, or one more, since that is how these axes are known.
void OpenLength(Value past);

// Whether an axis of this size has free slots.
bool IsOpen(const Graph& graph, int64_t size);
// int64 []: the positions along an axis of this size, as of the run.
Value LengthOf(Graph& graph, int64_t size);
// Bool, broadcasting to x: whether a slot along an open axis holds a position.
Value IsFilled(Value x, int64_t axis);
// Fails with kInvalidArgument if it is open. For operations that cannot skip free slots.
void RequireClosed(Value x, int64_t axis);

// The cache with a new position in its first free slot.
Value AppendToOpen(Value past, Value fresh, int axis);

}  // namespace ontrain
