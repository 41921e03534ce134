#include <utility>

#include "graph/checks.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// A gather or its adjoint, which leaves `size` elements along the axis, in x's memory order.
Value AlongAxis(Op op, Value x, Value indices, int axis, int64_t size, std::string advice = {}) {
  const Shape order = MemoryOrder(x);
  const Shape inverse = InversePermutation(order);
  const Value ordered = Contiguous(Transpose(x, order));
  const Axis along{static_cast<int>(inverse[axis]), std::move(advice)};
  Shape shape = ordered.shape();
  shape[along.axis] = size;
  return Transpose(x.graph().Add(op, along, {ordered, indices}, {{x.type(), shape}}).outputs[0], inverse);
}

// One known index selects a view.
std::optional<int64_t> SoleIndex(Value indices, int64_t size) {
  const std::optional<double> index = indices.size() == 1 ? UniformValue(indices) : std::nullopt;
  if (!index || *index < static_cast<double>(-size) || *index >= static_cast<double>(size)) return std::nullopt;
  return static_cast<int64_t>(*index) + (*index < 0 ? size : 0);
}

// Where several updates replace one row, only the last counts.
Value ReplacementGradient(const GradientQuery& query) {
  const Value indices = query.x(1);
  const Value zeros = FullLike(query.x(2), 0);
  if (query.input == 0) return Scatter(query.dy(), indices, zeros, ScatterMode::kReplace);
  Graph& graph = indices.graph();
  const Value turns = Arange(graph, indices.size());
  const Value last_turns =
      Scatter(Full(graph, DataType::kInt64, {query.x().dim(0)}, -1), indices, turns, ScatterMode::kReplace);
  Shape column(zeros.rank(), 1);
  column[0] = indices.size();
  return Select(Reshape(Equal(Gather(last_turns, indices, 0), turns), column), Gather(query.dy(), indices, 0), zeros);
}

}  // namespace

Value Gather(Value x, Value indices, int64_t axis, std::string advice) {
  const int along = NormalizeAxis(axis, x.rank());
  const Value flat = Reshape(DenseIndices(indices), {indices.size()});
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + along), indices.shape().begin(), indices.shape().end());
  if (const std::optional<int64_t> index = SoleIndex(flat, x.dim(along))) {
    return Reshape(Slice(x, along, *index, 1), shape);
  }
  return Reshape(AlongAxis(Op::kGather, x, flat, along, flat.size(), std::move(advice)), shape);
}

Value ScatterAdd(Value updates, Value indices, int64_t axis, int64_t size) {
  RequireShape(indices, {updates.dim(axis)}, "The indices");
  return AlongAxis(Op::kScatterAdd, updates, DenseIndices(indices), NormalizeAxis(axis, updates.rank()), size);
}

Value Scatter(Value x, Value indices, Value updates, ScatterMode mode) {
  RequireSameType(x, updates);
  RequireShape(indices, {updates.dim(0)}, "The indices");
  Shape rows = x.shape();
  rows[NormalizeAxis(0, x.rank())] = indices.size();
  RequireShape(updates, rows, "The updates");
  const std::vector<Value> inputs = {Contiguous(x), DenseIndices(indices), Contiguous(updates)};
  return x.graph().Add(Op::kScatter, mode, inputs, {{x.type(), x.shape()}}).outputs[0];
}

Value CheckIndices(Value indices, IndexRange range) {
  return indices.graph()
      .Add(Op::kCheckIndices, std::move(range), {DenseIndices(indices)}, {{DataType::kInt64, indices.shape()}})
      .outputs[0];
}

template <>
Value Gradient<Op::kGather>(const GradientQuery& query) {
  const int axis = query.node.As<Axis>().axis;
  // Laid out as the table is, so that it can add straight into a parameter's gradient.
  return ScatterAdd(Contiguous(query.dy()), query.x(1), axis, query.x().dim(axis));
}

template <>
Value Gradient<Op::kScatterAdd>(const GradientQuery& query) {
  return Gather(query.dy(), query.x(1), query.node.As<Axis>().axis);
}

template <>
Value Gradient<Op::kScatter>(const GradientQuery& query) {
  const Value indices = query.x(1);
  // A value for each row of x, as the input in question sees it.
  const auto mine = [&](Value rows) { return query.input == 0 ? rows : Gather(rows, indices, 0); };
  switch (query.node.As<ScatterMode>()) {
    case ScatterMode::kReplace:
      return ReplacementGradient(query);
    case ScatterMode::kAdd:
      return mine(query.dy());
    case ScatterMode::kMultiply: {
      const SplitFactors rows(query.x(0));
      const SplitFactors updates(query.x(2));
      const Value product = Scatter(rows.nonzero, indices, updates.nonzero, ScatterMode::kMultiply);
      const Value zero_count = Scatter(rows.zeros, indices, updates.zeros, ScatterMode::kAdd);
      return mine(query.dy()) * (query.input == 0 ? rows : updates).ProductOfOthers(mine(product), mine(zero_count));
    }
    default: {
      // Ties for the extremum share the gradient evenly.
      const Value rows = Cast(Equal(query.x(0), query.y()), DataType::kFloat32);
      const Value updates = Cast(Equal(query.x(2), Gather(query.y(), indices, 0)), DataType::kFloat32);
      return (query.input == 0 ? rows : updates) *
             mine(query.dy() / Scatter(rows, indices, updates, ScatterMode::kAdd));
    }
  }
}

}  // namespace ontrain
