#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "graph/checks.h"
#include "graph/gradients.h"
#include "graph/open_length.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

void RequirePermutation(const Shape& permutation, int rank) {
  Shape sorted = permutation;
  std::sort(sorted.begin(), sorted.end());
  if (sorted != Iota(rank)) {
    Fail(ErrorCode::kInvalidArgument, permutation, " does not permute the axes of a tensor of rank ", rank, ".");
  }
}

// The permutation of a transpose of x by `permutation`, with x replaced by what it is itself a transpose of.
Shape MergeTransposes(Value& x, const Shape& permutation) {
  if (x.node().op != Op::kTranspose) return permutation;
  Shape merged = Permute(x.node().As<Permutation>().axes, permutation);
  x = x.node().inputs[0];
  return merged;
}

Value PermutedView(Value x, const Shape& permutation) {
  const Shape axes = MergeTransposes(x, permutation);
  if (std::is_sorted(axes.begin(), axes.end())) return x;
  return x.graph().AddView(Op::kTranspose, Permutation{axes}, x, Permute(x.shape(), axes), Permute(x.strides(), axes),
                           x.offset());
}

}  // namespace

Value Reshape(Value x, const Shape& shape) {
  if (ElementCount(shape) != x.size()) {
    Fail(ErrorCode::kInvalidArgument, "A tensor of shape ", x.shape(), " cannot take the shape ", shape, ".");
  }
  if (x.shape() == shape) return x;
  if (x.node().op == Op::kReshape) x = x.node().inputs[0];
  if (x.shape() == shape) return x;
  std::optional<Shape> strides = ReshapedStrides(x.shape(), x.strides(), shape);
  if (!strides) {
    x = Contiguous(x);
    strides = ContiguousStrides(shape);
  }
  return x.graph().AddView(Op::kReshape, {}, x, shape, std::move(*strides), x.offset());
}

Value Transpose(Value x, const Shape& permutation) {
  RequirePermutation(permutation, x.rank());
  // A broadcast stays outermost, where elementwise operations see it and put it off.
  if (x.node().op == Op::kBroadcast) {
    return BroadcastTo(PermutedView(x.node().inputs[0], permutation), Permute(x.shape(), permutation));
  }
  return PermutedView(x, permutation);
}

Value SwapAxes(Value x, int64_t a, int64_t b) {
  Shape permutation = Iota(x.rank());
  std::swap(permutation[NormalizeAxis(a, x.rank())], permutation[NormalizeAxis(b, x.rank())]);
  return Transpose(x, permutation);
}

Value Transposed(Value x) { return SwapAxes(x, -1, -2); }

Value MoveAxis(Value x, int64_t from, int64_t to) {
  const int moved = NormalizeAxis(from, x.rank());
  Shape permutation = Iota(x.rank());
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + NormalizeAxis(to, x.rank()), moved);
  return Transpose(x, permutation);
}

Value Unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + NormalizeAxis(axis, x.rank() + 1), 1);
  return Reshape(x, shape);
}

Value Squeeze(Value x, int64_t axis) {
  if (x.dim(axis) != 1) Fail(ErrorCode::kInvalidArgument, "Axis ", axis, " of ", x.shape(), " does not have size 1.");
  Shape shape = x.shape();
  shape.erase(shape.begin() + NormalizeAxis(axis, x.rank()));
  return Reshape(x, shape);
}

Value BroadcastTo(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (BroadcastShapes(x.shape(), shape) != shape) {
    Fail(ErrorCode::kInvalidArgument, "A tensor of shape ", x.shape(), " does not broadcast to ", shape, ".");
  }
  if (x.node().op == Op::kBroadcast) x = x.node().inputs[0];
  Shape aligned = x.shape();
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  x = Reshape(x, aligned);
  if (aligned == shape) return x;
  Shape strides = x.strides();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (aligned[axis] == 1) strides[axis] = 0;
  }
  return x.graph().AddView(Op::kBroadcast, {}, x, shape, std::move(strides), x.offset());
}

Value Slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  const int sliced = NormalizeAxis(axis, x.rank());
  Region region{Shape(x.rank(), 0), Shape(x.rank(), 1)};
  region.starts[sliced] = start;
  region.steps[sliced] = step;
  Shape shape = x.shape();
  shape[sliced] = count;
  return Slice(x, region, shape);
}

Value Slice(Value x, const Region& region, const Shape& shape) {
  Region checked = CheckRegion(region, shape, x.shape());
  // One size out of a list stays a constant, even if another size in it is open.
  if (const Node& list = x.node(); list.op == Op::kAssemble && shape == Shape{1} && !x.is_float() &&
                                   list.As<Assembly>().tiled && std::ssize(list.inputs) == x.size() &&
                                   list.As<Assembly>().regions[checked.starts[0]].starts == checked.starts) {
    return list.inputs[checked.starts[0]];
  }
  Shape strides = x.strides();
  int64_t offset = x.offset();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (checked.starts[axis] != 0 || checked.steps[axis] != 1 || (shape[axis] > 1 && !IsOpen(x.graph(), shape[axis]))) {
      RequireClosed(x, axis);
    }
    offset += checked.starts[axis] * strides[axis];
    strides[axis] *= checked.steps[axis];
  }
  if (shape == x.shape() && checked.steps == Shape(x.rank(), 1)) return x;
  return x.graph().AddView(Op::kSlice, std::move(checked), x, shape, std::move(strides), offset);
}

Value Pick(Value x, int64_t axis, int64_t position) { return Squeeze(Slice(x, axis, position, 1), axis); }

Value Flip(Value x, int64_t axis) { return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value Detach(Value x) {
  if (!x.is_float() || x.node().constant) return x;
  return x.graph().AddView(Op::kDetach, {}, x, x.shape(), x.strides(), x.offset());
}

Value Contiguous(Value x) {
  if (x.contiguous()) return x;
  const Formula copy{{{Function::kCast, x.type(), {0, -1, -1}, {}}}, {1}};
  return x.graph().Add(Op::kElementwise, copy, {x}, {{x.type(), x.shape()}}).outputs[0];
}

Value ChannelsLast(Value x) { return MoveAxis(x, 1, -1); }

Value ChannelsFirst(Value x) { return MoveAxis(x, -1, 1); }

Shape MemoryOrder(Value x) {
  // Axes of size 1 and broadcast ones have no place in memory, and stay where they are.
  Shape places;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] > 1 && x.strides()[axis] != 0) places.push_back(axis);
  }
  Shape order = Iota(x.rank());
  for (const int64_t axis : places) {
    const auto rank_of = [&](int64_t other) { return std::pair(-std::abs(x.strides()[other]), other); };
    const auto outer =
        std::count_if(places.begin(), places.end(), [&](int64_t other) { return rank_of(other) < rank_of(axis); });
    order[places[outer]] = axis;
  }
  return order;
}

template <>
Value Gradient<Op::kReshape>(const GradientQuery& query) {
  return Reshape(query.dy(), query.x().shape());
}

template <>
Value Gradient<Op::kTranspose>(const GradientQuery& query) {
  return Transpose(query.dy(), InversePermutation(query.node.As<Permutation>().axes));
}

template <>
Value Gradient<Op::kBroadcast>(const GradientQuery& query) {
  return SumTo(query.dy(), query.x().shape());
}

template <>
Value Gradient<Op::kSlice>(const GradientQuery& query) {
  return Assemble({query.dy()}, {query.node.As<Region>()}, query.x().shape());
}

template <>
Value Gradient<Op::kDetach>(const GradientQuery& /*query*/) {
  return {};
}

}  // namespace ontrain
