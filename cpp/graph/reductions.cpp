#include <algorithm>

#include "base/error.h"
#include "graph/gradients.h"
#include "graph/open_length.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// Over the axes [begin, end) of a tensor, which keep size 1.
Value ReduceRun(Reducer reducer, Value x, int begin, int end) {
  Shape shape = x.shape();
  std::fill(shape.begin() + begin, shape.begin() + end, 1);
  return x.graph().Add(Op::kReduce, Reduction{reducer, begin, end}, {Contiguous(x)}, {{x.type(), shape}}).outputs[0];
}

// Ties share the gradient evenly.
Value ExtremumGradient(Value x, Value y, Value dy, const Reduction& run) {
  const Value hits = Cast(Equal(x, y), DataType::kFloat32);
  return hits * (dy / ReduceRun(Reducer::kSum, hits, run.begin_axis, run.end_axis));
}

}  // namespace

Value Reduce(Reducer reducer, Value x, const Shape& axes, bool keep_axes) {
  std::vector<bool> reduced(x.rank());
  for (const int64_t axis : axes) {
    RequireClosed(x, axis);
    reduced[NormalizeAxis(axis, x.rank())] = true;
  }

  // In memory order, one kernel takes each run of reduced axes, the innermost first.
  const Shape order = MemoryOrder(x);
  Value result = Transpose(x, order);
  for (int end = x.rank(); end > 0; --end) {
    if (!reduced[order[end - 1]] || result.dim(end - 1) == 1) continue;
    int begin = end - 1;
    while (begin > 0 && (reduced[order[begin - 1]] || result.dim(begin - 1) == 1)) --begin;
    result = ReduceRun(reducer, result, begin, end);
  }
  result = Transpose(result, InversePermutation(order));
  if (keep_axes) return result;

  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis]) kept.push_back(x.dim(axis));
  }
  return Reshape(result, kept);
}

Value Sum(Value x, const Shape& axes, bool keep_axes) { return Reduce(Reducer::kSum, x, axes, keep_axes); }

Value Mean(Value x, const Shape& axes, bool keep_axes) {
  const Value sum = Sum(x, axes, keep_axes);
  const int64_t count = x.size() / std::max<int64_t>(sum.size(), 1);
  return sum / static_cast<double>(count);
}

Value SumAll(Value x) { return Sum(x, Iota(x.rank()), false); }

Value SumTo(Value x, const Shape& shape) {
  const int lead = x.rank() - static_cast<int>(shape.size());
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < lead || shape[axis - lead] == 1) axes.push_back(axis);
  }
  return Reshape(Sum(x, axes, true), shape);
}

Value CumulativeSum(Value x, int64_t axis) {
  const Axis along{NormalizeAxis(axis, x.rank())};
  return x.graph().Add(Op::kCumulativeSum, along, {Contiguous(x)}, {{x.type(), x.shape()}}).outputs[0];
}

Value TopPositions(Value x, int64_t axis, int64_t k, bool largest) {
  if (k < 0 || k > x.dim(axis)) {
    Fail(ErrorCode::kInvalidArgument, "Cannot take the top ", k, " of ", x.dim(axis), " elements.");
  }
  const Value rows = Contiguous(MoveAxis(x, axis, -1));
  Shape shape = rows.shape();
  shape.back() = k;
  const Node& node = x.graph().Add(Op::kTopPositions, Ranking{largest}, {rows}, {{DataType::kInt64, shape}});
  return MoveAxis(node.outputs[0], -1, axis);
}

template <>
Value Gradient<Op::kCumulativeSum>(const GradientQuery& query) {
  const int axis = query.node.As<Axis>().axis;
  return Flip(CumulativeSum(Flip(query.dy(), axis), axis), axis);
}

template <>
Value Gradient<Op::kReduce>(const GradientQuery& query) {
  const Value x = query.x();
  const auto& run = query.node.As<Reduction>();
  if (run.reducer == Reducer::kSum) return BroadcastTo(query.dy(), x.shape());
  if (run.reducer != Reducer::kProduct) return ExtremumGradient(x, query.y(), query.dy(), run);
  const SplitFactors factors(x);
  return query.dy() *
         factors.ProductOfOthers(ReduceRun(Reducer::kProduct, factors.nonzero, run.begin_axis, run.end_axis),
                                 ReduceRun(Reducer::kSum, factors.zeros, run.begin_axis, run.end_axis));
}

}  // namespace ontrain
