#include <numeric>

#include "base/limits.h"
#include "graph/ops.h"

namespace ontrain {

Value Full(Graph& graph, DataType type, const Shape& shape, double value) {
  return BroadcastTo(graph.Scalar(type, value), shape);
}

Value FullLike(Value x, double value) { return Full(x.graph(), x.type(), x.shape(), value); }

Value Arange(Graph& graph, int64_t count) {
  // A long range is computed on each run, so that plans stay small.
  if (count > limits::kShapeInputElements) return CumulativeSum(Full(graph, DataType::kInt64, {count}, 1), 0) - 1;
  Tensor range(DataType::kInt64, {count});
  std::iota(range.values<int64_t>().begin(), range.values<int64_t>().end(), 0);
  return graph.Constant(range);
}

std::optional<double> UniformValue(Value x) {
  if (!x.node().constant || x.size() == 0 || x.base().size() > limits::kShapeInputElements) return std::nullopt;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] > 1 && x.strides()[axis] != 0) return std::nullopt;
  }
  const Tensor base = x.graph().Evaluate(x.base());
  return VisitType(x.type(), [&]<typename T>(T) { return static_cast<double>(base.data<T>()[x.offset()]); });
}

}  // namespace ontrain
