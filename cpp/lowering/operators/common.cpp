#include "lowering/operators/common.h"

#include "base/limits.h"

namespace ontrain::lowering {
namespace {

template <typename Stored, typename Computed>
Value Tabulate(Graph& graph, DataType type, int64_t count, FunctionRef<Computed(int64_t)> element) {
  if (count > limits::kFoldedElements) {
    Fail(ErrorCode::kUnsupported, "It needs a table of ", count, " entries, past the limit of ",
         limits::kFoldedElements, ".");
  }
  const Tensor table(type, {count});
  for (int64_t i = 0; i < count; ++i) table.data<Stored>()[i] = static_cast<Stored>(element(i));
  return graph.Constant(table);
}

}  // namespace

Shape NormalizeAxes(const Shape& axes, int rank) {
  Shape normalized;
  std::vector<bool> seen(rank);
  for (const int64_t given : axes) {
    const int axis = NormalizeAxis(given, rank);
    Check(!seen[axis], "Axis ", axis, " is named twice.");
    seen[axis] = true;
    normalized.push_back(axis);
  }
  return normalized;
}

Shape AxesBetween(int begin, int end) {
  Shape axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Shape Dimensions(const Shape& shape, int begin, int end) { return Permute(shape, AxesBetween(begin, end)); }

Shape Joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value MergeAxes(Value x, int begin, int end) {
  Shape shape = Dimensions(x.shape(), 0, begin);
  shape.push_back(Product(x.shape(), begin, end));
  return Reshape(x, Joined(shape, Dimensions(x.shape(), end, x.rank())));
}

Value SplitAxis(Value x, int axis, int64_t outer) {
  const int64_t size = x.dim(axis);
  Check(outer > 0 && size % outer == 0, "A dimension of ", size, " does not divide into ", outer, " parts.");
  Shape shape = x.shape();
  shape[axis] = size / outer;
  shape.insert(shape.begin() + axis, outer);
  return Reshape(x, shape);
}

Value AlongAxis(Value list, int axis, int rank) {
  Shape shape(rank, 1);
  shape[NormalizeAxis(axis, rank)] = list.size();
  return Reshape(list, shape);
}

Value AddOptional(Value x, Value addend) {
  if (!addend) return x;
  Check(BroadcastShapes(x.shape(), addend.shape()) == x.shape(), "The shape ", addend.shape(),
        " does not broadcast to ", x.shape(), ".");
  return x + addend;
}

Value ToFloat(Value x) { return Cast(x, DataType::kFloat32); }
Value ToInt64(Value x) { return Cast(x, DataType::kInt64); }
Value ScalarLike(Value x, double number) { return x.graph().Scalar(x.type(), number); }

std::optional<float> ConstantNumber(Value x) {
  if (x.size() != 1 || !x.node().constant) return std::nullopt;
  return x.graph().Evaluate(x).ToFloats()[0];
}

Value OneIfZero(Value x) { return Select(Equal(x, ScalarLike(x, 0)), ScalarLike(x, 1), x); }

Value RootOfNorm(Value x, double p) { return Power(x, ScalarLike(x, 1 / p)); }

Value TabulateInts(Graph& graph, int64_t count, FunctionRef<int64_t(int64_t)> element) {
  return Tabulate<int64_t>(graph, DataType::kInt64, count, element);
}

Value TabulateFloats(Graph& graph, int64_t count, FunctionRef<double(int64_t)> element) {
  return Tabulate<float>(graph, DataType::kFloat32, count, element);
}

}  // namespace ontrain::lowering
