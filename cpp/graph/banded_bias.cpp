// The formula that makes a mask is applied again, to one row for each outcome of its comparisons.
#include "graph/banded_bias.h"

#include <algorithm>
#include <array>

#include "base/function_ref.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// A value's axes of queries and of keys.
struct Axes {
  int query = 0;
  int key = 0;
};

// A value of the formula. Each row has one query, and each cut one key. A cut that it does not depend on is null.
struct Parts {
  std::array<Value, BandedBias::kRows> rows;
  std::array<Value, BandedBias::kCuts> cuts;

  // False if the two disagree on a cut.
  bool AdoptCuts(const Parts& other) {
    for (size_t i = 0; i < cuts.size(); ++i) {
      if (cuts[i] && other.cuts[i] && cuts[i] != other.cuts[i]) return false;
      if (other.cuts[i]) cuts[i] = other.cuts[i];
    }
    return true;
  }
};

Shape WithOne(Shape shape, int axis) {
  shape[axis] = 1;
  return shape;
}

bool Varies(Value x, int axis) { return x.dim(axis) > 1 && x.strides()[axis] != 0; }

// For x that is alike for all keys. Hugging Face starts a mask from whether the query's position is at least 0.
bool IsAlikeForAllQueries(Value x, Axes axes) {
  if (!x.node().constant) return false;
  const Value column = Slice(x, axes.key, 0, 1);
  return x.graph()
             .Evaluate(Reduce(Reducer::kMin, Equal(column, Slice(column, axes.query, 0, 1)), Iota(x.rank()), false))
             .ToInts()[0] != 0;
}

// The number of the first key, if x just numbers the keys.
std::optional<int64_t> FirstPosition(Value x, Axes axes) {
  if (!x.node().constant || !IsInteger(x.type())) return std::nullopt;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == axes.key) continue;
    if (Varies(x, axis)) return std::nullopt;
    x = Slice(x, axis, 0, 1);
  }
  const std::vector<int64_t> positions = x.graph().Evaluate(x).ToInts();
  const auto skips = [](int64_t before, int64_t after) { return after <= before || after - 1 != before; };
  return std::ranges::adjacent_find(positions, skips) == positions.end() ? std::optional(positions[0]) : std::nullopt;
}

// The axis of a reshape's input that stays as `axis` of its result, or -1.
int AxisBefore(Value reshaped, int axis) {
  const Value x = reshaped.node().inputs[0];
  for (int before = 0; before < x.rank(); ++before) {
    if (x.dim(before) == reshaped.dim(axis) && Product(x.shape(), 0, before) == Product(reshaped.shape(), 0, axis))
      return before;
  }
  return -1;
}

// If x compares a difference of positions, or its size, with a number: the same, by comparing the positions. Else null.
Value WithoutDistance(Value x) {
  const std::optional<Function> comparison = FunctionOf(x);
  if (comparison != Function::kLess && comparison != Function::kLessEqual) return {};
  const std::vector<Value>& sides = x.node().inputs;
  const bool is_below = UniformValue(sides[1]).has_value();
  const Value distance = sides[is_below ? 0 : 1];
  const Value bound = sides[is_below ? 1 : 0];
  const Value difference = FunctionOf(distance) == Function::kAbs ? distance.node().inputs[0] : distance;
  if (!UniformValue(bound) || bound.type() != DataType::kInt64 || FunctionOf(difference) != Function::kSubtract)
    return {};
  const auto compare = [&](size_t from) {
    const Value shifted = difference.node().inputs[from] - bound;
    const Value other = difference.node().inputs[1 - from];
    return is_below ? Apply(*comparison, {shifted, other}) : Apply(*comparison, {other, shifted});
  };
  if (difference == distance) return compare(0);
  return is_below ? And(compare(0), compare(1)) : Or(compare(0), compare(1));
}

// The number of visits bounds its recursion.
// NOLINTBEGIN(misc-no-recursion)
class Splitter {
 public:
  std::optional<Parts> Split(Value x, Axes axes) {
    if (axes.query < 0 || axes.key < 0 || --visits_left_ < 0) return std::nullopt;
    if (!Varies(x, axes.query) || (!Varies(x, axes.key) && IsAlikeForAllQueries(x, axes))) {
      Parts parts;
      parts.rows.fill(Slice(x, axes.query, 0, 1));
      return parts;
    }
    if (!Varies(x, axes.key)) return std::nullopt;
    const Node& node = x.node();
    switch (node.op) {
      case Op::kBroadcast:
        return Viewed(x, axes, axes, [](Value part, const Shape& shape) { return BroadcastTo(part, shape); });
      case Op::kReshape:
        return Viewed(x, axes, {AxisBefore(x, axes.query), AxisBefore(x, axes.key)},
                      [](Value part, const Shape& shape) { return Reshape(part, shape); });
      case Op::kTranspose: {
        const Shape& order = node.As<Permutation>().axes;
        return Viewed(x, axes, {static_cast<int>(order[axes.query]), static_cast<int>(order[axes.key])},
                      [&](Value part, const Shape&) { return Transpose(part, order); });
      }
      case Op::kElementwise:
        if (const Value same = WithoutDistance(x)) return Split(same, axes);
        if (std::optional<Parts> parts = Compared(x, axes)) return parts;
        return Combined(x, axes);
      default:
        return std::nullopt;
    }
  }

 private:
  std::optional<Parts> Viewed(Value x, Axes axes, Axes before, FunctionRef<Value(Value, const Shape&)> view) {
    std::optional<Parts> parts = Split(x.node().inputs[0], before);
    if (!parts) return std::nullopt;
    for (Value& row : parts->rows) row = view(row, WithOne(x.shape(), axes.query));
    for (Value& cut : parts->cuts) cut = cut ? view(cut, WithOne(x.shape(), axes.key)) : cut;
    return parts;
  }

  std::optional<Parts> Compared(Value x, Axes axes) {
    const bool strict = FunctionOf(x) == Function::kLess;
    if (!strict && FunctionOf(x) != Function::kLessEqual) return std::nullopt;
    const std::vector<Value>& sides = x.node().inputs;
    const bool key_is_left = Varies(sides[0], axes.key);
    const Value query = sides[key_is_left ? 1 : 0];
    const std::optional<int64_t> first =
        Varies(query, axes.key) ? std::nullopt : FirstPosition(sides[key_is_left ? 0 : 1], axes);
    const auto index = static_cast<size_t>(std::ranges::find(comparisons_, x) - comparisons_.begin());
    if (!first || index == BandedBias::kCuts) return std::nullopt;
    if (index == comparisons_.size()) comparisons_.push_back(x);

    // The outcome changes at the key that equals the query, or just after it.
    Parts parts;
    parts.cuts[index] =
        Cast(Slice(query, axes.key, 0, 1), DataType::kInt64) - x.graph().Int(*first) + (key_is_left == strict ? 0 : 1);
    for (size_t row = 0; row < parts.rows.size(); ++row) {
      const bool is_past_cut = ((row >> index) & 1U) != 0;
      parts.rows[row] =
          Full(x.graph(), DataType::kBool, WithOne(x.shape(), axes.query), is_past_cut != key_is_left ? 1 : 0);
    }
    return parts;
  }

  std::optional<Parts> Combined(Value x, Axes axes) {
    Parts parts;
    std::array<std::vector<Value>, BandedBias::kRows> operands;
    for (const Value input : x.node().inputs) {
      const std::optional<Parts> own = Split(input, axes);
      if (!own || !parts.AdoptCuts(*own)) return std::nullopt;
      for (size_t row = 0; row < operands.size(); ++row) operands[row].push_back(own->rows[row]);
    }
    const TensorType type{x.type(), WithOne(x.shape(), axes.query)};
    for (size_t row = 0; row < operands.size(); ++row) {
      parts.rows[row] = x.graph().Add(Op::kElementwise, x.node().attributes, operands[row], {type}).outputs[0];
    }
    return parts;
  }

  std::vector<Value> comparisons_;
  int visits_left_ = 400;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Value BandedBias::Choices() const {
  const Value keys = Arange(rows.graph(), rows.dim(3));
  const auto is_past = [&](int cut) { return Cast(LessEqual(Slice(cuts, 3, cut, 1), keys), DataType::kInt64); };
  return is_past(0) + (is_past(1) * 2);
}

Value BandedBias::Whole() const {
  const Value choices = Choices();
  Value whole = Slice(rows, 2, 0, 1);
  for (int row = 1; row < kRows; ++row)
    whole = Select(Equal(choices, FullLike(choices, row)), Slice(rows, 2, row, 1), whole);
  return whole;
}

std::optional<BandedBias> AsBanded(Value bias, Value replaced) {
  Splitter splitter;
  std::optional<Parts> parts = splitter.Split(bias, {2, 3});
  const std::optional<Parts> marks = replaced ? splitter.Split(replaced, {2, 3}) : Parts();
  if (!parts || !marks || !parts->AdoptCuts(*marks)) return std::nullopt;
  const auto [first, second] = parts->cuts;
  if (!first) return BandedBias{parts->rows[0], {}, marks->rows[0]};
  const auto joined = [](const Parts& each) { return Concat({each.rows.begin(), each.rows.end()}, 2); };
  return BandedBias{joined(*parts), Concat({first, second ? second : first}, 3), replaced ? joined(*marks) : Value()};
}

}  // namespace ontrain
