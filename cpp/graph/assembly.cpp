#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "graph/checks.h"
#include "graph/gradients.h"
#include "graph/open_length.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// Whether the pieces lie end to end along one axis and fill the shape, as those of a concatenation do.
bool TileAlongOneAxis(const std::vector<Value>& pieces, const std::vector<Region>& regions, const Shape& shape) {
  const auto axis = std::mismatch(shape.begin(), shape.end(), pieces[0].shape().begin()).first - shape.begin();
  if (axis == std::ssize(shape)) return pieces.size() == 1;
  std::map<int64_t, int64_t> lengths;
  for (size_t i = 0; i < pieces.size(); ++i) {
    Shape widened = pieces[i].shape();
    const int64_t length = std::exchange(widened[axis], shape[axis]);
    if (widened != shape || regions[i].steps[axis] != 1) return false;
    if (!lengths.emplace(regions[i].starts[axis], length).second) return false;
  }
  int64_t end = 0;
  for (const auto& [start, length] : lengths) {
    if (start != end) return false;
    end += length;
  }
  return end == shape[axis];
}

}  // namespace

Value Assemble(const std::vector<Value>& pieces, std::vector<Region> regions, const Shape& shape) {
  ElementCount(shape);
  const Value largest =
      *std::max_element(pieces.begin(), pieces.end(), [](Value a, Value b) { return a.size() < b.size(); });
  for (size_t i = 0; i < pieces.size(); ++i) {
    RequireSameType(largest, pieces[i]);
    regions[i] = CheckRegion(std::move(regions[i]), pieces[i].shape(), shape);
  }
  if (largest.size() == 0) return Full(largest.graph(), largest.type(), shape, 0);

  const Shape order = MemoryOrder(largest);
  std::vector<Value> inputs;
  Assembly assembly;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].size() == 0) continue;
    inputs.push_back(Transpose(pieces[i], order));
    assembly.regions.push_back({Permute(regions[i].starts, order), Permute(regions[i].steps, order)});
  }
  if (inputs.size() == 1 && largest.shape() == shape && assembly.regions[0].steps == Shape(shape.size(), 1)) {
    return largest;
  }
  const Shape ordered = Permute(shape, order);
  assembly.tiled = TileAlongOneAxis(inputs, assembly.regions, ordered);
  const Node& node =
      largest.graph().Add(Op::kAssemble, std::move(assembly), std::move(inputs), {{largest.type(), ordered}});
  return Transpose(node.outputs[0], InversePermutation(order));
}

Value Concat(const std::vector<Value>& pieces, int64_t axis) {
  if (pieces.empty()) Fail(ErrorCode::kInvalidArgument, "There is nothing to concatenate.");
  const int rank = pieces[0].rank();
  const int joined = NormalizeAxis(axis, rank);
  Shape shape = pieces[0].shape();
  shape[joined] = 0;
  std::vector<Region> regions;
  for (const Value piece : pieces) {
    Shape expected = shape;
    if (piece.rank() == rank) expected[joined] = piece.dim(joined);
    if (piece.shape() != expected) {
      Fail(ErrorCode::kInvalidArgument, "The shapes ", pieces[0].shape(), " and ", piece.shape(),
           " do not join along axis ", axis, ".");
    }
    if (pieces.size() != 2 || !regions.empty()) RequireClosed(piece, joined);
    regions.push_back({Shape(rank, 0), Shape(rank, 1)});
    regions.back().starts[joined] = shape[joined];
    shape[joined] += piece.dim(joined);
  }
  if (IsOpen(pieces[0].graph(), pieces[0].dim(joined))) return AppendToOpen(pieces[0], pieces[1], joined);
  return Assemble(pieces, std::move(regions), shape);
}

Value Stack(std::vector<Value> pieces, int64_t axis) {
  for (Value& piece : pieces) piece = Unsqueeze(piece, axis);
  return Concat(pieces, axis);
}

Value PadWithZeros(Value x, const Shape& before, const Shape& after) {
  const auto fits = [&](const Shape& amounts) {
    return std::ssize(amounts) == x.rank() && std::all_of(amounts.begin(), amounts.end(), [](int64_t amount) {
             return amount >= -limits::kTensorElements && amount <= limits::kTensorElements;
           });
  };
  if (!fits(before) || !fits(after)) {
    Fail(ErrorCode::kInvalidArgument, "The padding ", before, " and ", after, " does not fit ", x.shape(), ".");
  }
  Shape shape = x.shape();
  Region region{Shape(x.rank()), Shape(x.rank(), 1)};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (before[axis] != 0 || after[axis] != 0) RequireClosed(x, axis);
    const int64_t skipped = std::max<int64_t>(-before[axis], 0);
    const int64_t kept = shape[axis] - skipped + std::min<int64_t>(after[axis], 0);
    x = Slice(x, axis, skipped, std::max<int64_t>(kept, 0));
    region.starts[axis] = std::max<int64_t>(before[axis], 0);
    shape[axis] += before[axis] + after[axis];
  }
  return Assemble({x}, {region}, shape);
}

template <>
Value Gradient<Op::kAssemble>(const GradientQuery& query) {
  return Slice(query.dy(), query.node.As<Assembly>().regions[query.input], query.x(query.input).shape());
}

}  // namespace ontrain
