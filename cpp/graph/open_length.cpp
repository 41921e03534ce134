#include "graph/open_length.h"

#include "base/error.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

Value Slots(Value x, int64_t axis) {
  Shape shape(x.rank(), 1);
  shape[NormalizeAxis(axis, x.rank())] = x.dim(axis);
  return Reshape(Arange(x.graph(), x.dim(axis)), shape);
}

}  // namespace

void OpenLength(Value past) { past.graph().open_length = {past, past.graph().Evaluate(past).ToInts()[0]}; }

bool IsOpen(const Graph& graph, int64_t size) {
  const auto [past, slots] = graph.open_length;
  return past && (size == slots || size == slots + 1);
}

Value LengthOf(Graph& graph, int64_t size) {
  const auto [past, slots] = graph.open_length;
  return IsOpen(graph, size) ? past + graph.Int(size - slots) : graph.Int(size);
}

Value IsFilled(Value x, int64_t axis) { return Less(Slots(x, axis), LengthOf(x.graph(), x.dim(axis))); }

void RequireClosed(Value x, int64_t axis) {
  if (IsOpen(x.graph(), x.dim(axis)))
    Fail(ErrorCode::kInvalidArgument, "The model cannot skip its cache's free slots.");
}

Value AppendToOpen(Value past, Value fresh, int axis) {
  const auto [length, slots] = past.graph().open_length;
  if (past.dim(axis) != slots || fresh.dim(axis) != 1) RequireClosed(past, axis);
  Shape shape = past.shape();
  ++shape[axis];
  const Value longer = Assemble({past}, {{Shape(past.rank(), 0), Shape(past.rank(), 1)}}, shape);
  return Select(Equal(Slots(longer, axis), length), fresh, longer);
}

}  // namespace ontrain
