#include <algorithm>

#include "base/limits.h"
#include "graph/open_length.h"
#include "lowering/operators/common.h"
#include "lowering/positions.h"

namespace ontrain::lowering {
namespace {

void CheckRank(size_t rank) {
  if (rank > limits::kRank) Fail(ErrorCode::kUnsupported, "Rank ", rank, " is past the limit of ", limits::kRank, ".");
}

void LowerReshape(Call& call) {
  const Value x = call.Input(0);
  const Shape given = call.ReadInts(1);
  CheckRank(given.size());
  Shape shape = given;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !call.Flag("allowzero")) shape[axis] = x.dim(axis);
  }
  if (const auto inferred = std::find(shape.begin(), shape.end(), -1); inferred != shape.end()) {
    *inferred = 1;
    // An empty tensor keeps the product of its other dimensions, as in ONNX Runtime.
    const auto without_zeros = [](Shape dims) {
      std::erase(dims, 0);
      return ElementCount(dims);
    };
    const int64_t rest = ElementCount(shape);
    *inferred = rest > 0 ? x.size() / rest : without_zeros(x.shape()) / without_zeros(shape);
  }
  Check(ElementCount(shape) == x.size(), "The shape ", x.shape(), " cannot become ", given, ".");
  call.Return(Reshape(x, shape));
}

void LowerFlatten(Call& call) {
  const Value x = call.Input(0);
  const int64_t given = call.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : NormalizeAxis(given, x.rank());
  call.Return(Reshape(x, {Product(x.shape(), 0, axis), Product(x.shape(), axis, x.rank())}));
}

void LowerSqueeze(Call& call) {
  const Value x = call.Input(0);
  const Shape axes = NormalizeAxes(call.IntsOrInput("axes", 1).value_or(Shape()), x.rank());
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    Check(shape[axis] == 1, "Axis ", axis, " cannot be removed, as its size is not 1.");
    shape[axis] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  call.Return(Reshape(x, shape));
}

void LowerUnsqueeze(Call& call) {
  const Value x = call.Input(0);
  Shape axes = call.IntsOrInput("axes", 1).value_or(Shape());
  CheckRank(x.shape().size() + axes.size());
  axes = NormalizeAxes(axes, x.rank() + static_cast<int>(axes.size()));
  Shape shape(x.shape().size() + axes.size(), -1);
  for (const int64_t axis : axes) shape[axis] = 1;
  for (const int64_t dim : x.shape()) *std::find(shape.begin(), shape.end(), -1) = dim;
  call.Return(Reshape(x, shape));
}

void LowerTranspose(Call& call) {
  const Value x = call.Input(0);
  Shape permutation = NormalizeAxes(call.Ints("perm"), x.rank());
  if (permutation.empty()) {
    for (int axis = x.rank(); axis-- > 0;) permutation.push_back(axis);
  }
  call.Return(Transpose(x, permutation));
}

void LowerExpand(Call& call) {
  const Value x = call.Input(0);
  const Shape shape = call.ReadInts(1);
  CheckRank(shape.size());
  call.Return(BroadcastTo(x, BroadcastShapes(x.shape(), shape)));
}

void LowerTile(Call& call) {
  const Value x = call.Input(0);
  const Shape repeats = call.ReadInts(1);
  Check(std::ssize(repeats) == x.rank(), "There must be one repeat for each axis, not ", repeats, ".");
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    spaced.insert(spaced.end(), {1, x.dim(axis)});
    repeated.insert(repeated.end(), {repeats[axis], x.dim(axis)});
    merged.push_back(ElementCount({repeats[axis], x.dim(axis)}));
  }
  call.Return(Reshape(BroadcastTo(Reshape(x, spaced), repeated), merged));
}

// As a slice in Python, with ONNX's clamping. `live_start` is null, or `start` as it will be on each run.
Value SliceBetween(Value x, int64_t axis, int64_t start, int64_t end, int64_t step, Value live_start) {
  Check(step != 0, "A step cannot be 0.");
  const int64_t size = x.dim(axis);
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  // A table of positions may be shorter than the cache's slots, and yet long enough.
  if (live_start && !live_start.node().constant && start >= 0 && end > start && end - start == 1 && step > 0)
    return Gather(x, live_start, axis);
  const bool counts_from_end = start < 0;
  if (start < 0) start += size;
  if (end < 0) end += size;
  start = std::clamp<int64_t>(start, 0, step > 0 ? size : size - 1);
  end = step > 0 ? std::clamp<int64_t>(end, 0, size) : std::clamp<int64_t>(end, -1, size - 1);
  const int64_t distance = step > 0 ? end - start : start - end;
  if (live_start && start > 0 && (!live_start.node().constant || IsOpen(x.graph(), size))) {
    // The new token's row, as of a relative bias.
    Check(distance == 1, "With free slots in the cache, a slice that moves must take one position.");
    return Gather(x, counts_from_end ? live_start + LengthOf(x.graph(), size) : live_start, axis);
  }
  return distance <= 0 ? Slice(x, axis, 0, 0) : Slice(x, axis, start, DivideRoundingUp(distance, std::abs(step)), step);
}

void LowerSlice(Call& call) {
  Value x = call.Input(0);
  const Shape starts = call.IntsOrInput("starts", 1).value_or(Shape());
  const Shape ends = call.IntsOrInput("ends", 2).value_or(Shape());
  const Shape axes = NormalizeAxes(call.IntsOrInput("axes", 3).value_or(Iota(std::ssize(starts))), x.rank());
  const Shape steps = call.Has(4) ? call.ReadInts(4) : Shape(starts.size(), 1);
  Check(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
        "Starts, ends, axes and steps must be equally long.");
  for (size_t i = 0; i < axes.size(); ++i) {
    NoteShortTable(call, axes[i], ends[i]);
    const bool may_move = call.graph().open_length.past && call.Has(1);
    const Value live_start = may_move ? Slice(ToInt64(call.Input(1)), 0, static_cast<int64_t>(i), 1) : Value();
    x = SliceBetween(x, axes[i], starts[i], ends[i], steps[i], live_start);
  }
  call.Return(x);
}

void LowerSplit(Call& call) {
  const Value x = call.Input(0);
  const int64_t axis = call.Int("axis", 0);
  const auto parts = static_cast<int64_t>(call.output_count());
  Check(call.Int("num_outputs", parts) == parts, "\"num_outputs\" differs from the ", parts, " outputs.");
  const Shape sizes = call.IntsOrInput("split", 1).value_or(Shape());
  Check(sizes.empty() || std::ssize(sizes) == parts, "The sizes ", sizes, " do not match the ", parts, " outputs.");
  int64_t start = 0;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t left = x.dim(axis) - start;
    const int64_t size = sizes.empty() ? std::min(left, DivideRoundingUp(x.dim(axis), parts)) : sizes[part];
    Check(size >= 0 && size <= left && (part + 1 < parts || size == left), "The sizes ", sizes, " do not add up to ",
          x.dim(axis), ".");
    call.Set(part, Slice(x, axis, size == 0 ? 0 : start, size));
    start += size;
  }
}

void LowerConcat(Call& call) {
  std::vector<Value> pieces = call.Inputs();
  // Exporters start a concatenation from an empty tensor of any shape, and ONNX Runtime lets them.
  const auto is_empty = [](Value piece) { return piece.size() == 0; };
  if (!std::all_of(pieces.begin(), pieces.end(), is_empty)) std::erase_if(pieces, is_empty);
  call.Return(Concat(pieces, call.Int("axis")));
}

void LowerDepthToSpace(Call& call) {
  const Value x = call.InputOfRank(0, 4);
  const int64_t block = call.Count("blocksize");
  const int64_t channels = x.dim(1) / (block * block);
  const Value blocks =
      call.String("mode", "DCR") == "DCR"
          ? Transpose(Reshape(x, {x.dim(0), block, block, channels, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  call.Return(Reshape(blocks, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block}));
}

void LowerSpaceToDepth(Call& call) {
  const Value x = call.InputOfRank(0, 4);
  const int64_t block = call.Count("blocksize");
  const Value blocks = Reshape(x, {x.dim(0), x.dim(1), x.dim(2) / block, block, x.dim(3) / block, block});
  const Shape order = call.String("mode", "DCR") == "DCR" ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4};
  call.Return(MergeAxes(Transpose(blocks, order), 1, 4));
}

// The position, in an axis of `size` elements, whose value a padding mode gives to any other position.
int64_t PaddingSource(std::string_view mode, int64_t position, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = ((position % period) + period) % period;
  return phase < size ? phase : period - phase;
}

Value PadFromItself(Value x, std::string_view mode, const Shape& before, const Shape& after) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const int64_t lead = std::max<int64_t>(before[axis], 0);
    const int64_t trail = std::max<int64_t>(after[axis], 0);
    const int64_t cropped = lead - before[axis];
    const int64_t kept = x.dim(axis) - cropped - (trail - after[axis]);
    Check(kept > 0, "Axis ", axis, " has no elements to pad with.");
    const auto source = [&](int64_t i) { return cropped + PaddingSource(mode, i - lead, kept); };
    x = Gather(x, TabulateInts(x.graph(), lead + kept + trail, source), axis);
  }
  return x;
}

void LowerPad(Call& call) {
  const Value x = call.Input(0);
  const Shape pads = call.IntsOrInput("pads", 1).value_or(Shape());
  const Shape axes = call.Has(3) ? NormalizeAxes(call.ReadInts(3), x.rank()) : Iota(x.rank());
  Check(pads.size() == 2 * axes.size(), "There must be two pads for each of ", axes.size(), " axes.");
  for (const int64_t pad : pads) {
    Check(pad >= -limits::kTensorElements && pad <= limits::kTensorElements, "The pad ", pad, " is too large.");
  }
  Shape before(x.rank());
  Shape after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  if (const std::string_view mode = call.String("mode", "constant"); mode != "constant") {
    call.Return(PadFromItself(x, mode, before, after));
    return;
  }
  const Value padded = PadWithZeros(x, before, after);
  const bool has_filler = call.Has(2) && call.Input(2).size() > 0;
  const Value filler = has_filler ? Reshape(call.Input(2), {}) : ScalarLike(x, call.Float("value", 0));
  if (ConstantNumber(filler) == 0.0F) {
    call.Return(padded);
    return;
  }
  Shape padded_axes = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) padded_axes[axis] = 1;
  }
  const Value inside = PadWithZeros(Full(call.graph(), DataType::kBool, padded_axes, 1), before, after);
  call.Return(Select(inside, padded, filler));
}

void LowerTrilu(Call& call) {
  const Value x = call.Input(0);
  Graph& graph = call.graph();
  const Value k = call.Has(1) ? Reshape(ToInt64(call.Input(1)), {}) : graph.Int(0);
  // Columns are compared with rows, so that attention can tell a causal mask. The bound keeps the sum from wrapping.
  const Value diagonal = Unsqueeze(Arange(graph, x.dim(-2)), 1) + Minimum(k, graph.Int(x.dim(-1)));
  const Value columns = Arange(graph, x.dim(-1));
  const Value kept = call.Flag("upper", true) ? LessEqual(diagonal, columns) : LessEqual(columns, diagonal);
  call.Return(Select(kept, x, ScalarLike(x, 0)));
}

constexpr Operator kRows[] = {
    Is(Kind::kRearranging, {"Concat", 4, "g*", "axis", LowerConcat}),
    Is(Kind::kRearranging, {"DepthToSpace", 1, "g", "blocksize mode=DCR|CRD", LowerDepthToSpace}),
    Is(Kind::kRearranging, {"Expand", 8, "gc", "", LowerExpand}),
    Is(Kind::kRearranging, {"Flatten", 1, "g", "axis", LowerFlatten}),
    Is(Kind::kRearranging, {"Identity", 1, "g", "", [](Call& call) { call.Set(0, call.OperandAt(0)); }}),
    {"Pad", 2, "g", "mode=constant|reflect|edge pads value", LowerPad},
    {"Pad", 11, "gckc", "mode=constant|reflect|edge|wrap", LowerPad},
    Is(Kind::kRearranging, {"Reshape", 5, "gc", "allowzero", LowerReshape}),
    Is(Kind::kRearranging, {"Slice", 1, "gcccc", "starts ends axes", LowerSlice}),
    Is(Kind::kRearranging, {"SpaceToDepth", 1, "g", "blocksize mode=DCR|CRD", LowerSpaceToDepth}),
    Is(Kind::kRearranging, {"Split", 2, "gc", "axis split num_outputs", LowerSplit}),
    Is(Kind::kRearranging, {"Squeeze", 1, "gc", "axes", LowerSqueeze}),
    Is(Kind::kRearranging, {"Tile", 6, "gc", "", LowerTile}),
    Is(Kind::kRearranging, {"Transpose", 1, "g", "perm", LowerTranspose}),
    {"Trilu", 14, "gn", "upper", LowerTrilu},
    Is(Kind::kRearranging, {"Unsqueeze", 1, "gc", "axes", LowerUnsqueeze}),
};

}  // namespace

Family MovementOperators() { return kRows; }

}  // namespace ontrain::lowering
