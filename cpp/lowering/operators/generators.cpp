#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "graph/open_length.h"
#include "lowering/operators/common.h"

namespace ontrain::lowering {
namespace {

void LowerConstant(Call& call) {
  Graph& graph = call.graph();
  if (call.Find("value_int") != nullptr) {
    call.Return(graph.Int(call.Int("value_int")));
  } else if (call.Find("value_ints") != nullptr) {
    call.Return(graph.Ints(call.Ints("value_ints")));
  } else if (const std::optional<float> number = call.OptionalFloat("value_float")) {
    call.Return(graph.Float(*number));
  } else if (call.Find("value_floats") != nullptr) {
    const std::vector<float> numbers = call.Floats("value_floats");
    call.Return(graph.Constant(Tensor::FromFloats({std::ssize(numbers)}, numbers)));
  } else {
    call.Set(0, Operand::FromStored(graph, call.StoredValue("value")));
  }
}

void LowerConstantOfShape(Call& call) {
  Graph& graph = call.graph();
  const Value filler =
      call.Find("value") == nullptr ? graph.Float(0) : graph.Constant(call.StoredValue("value").Values());
  call.Return(BroadcastTo(Reshape(filler, {}), call.ReadInts(0)));
}

void LowerShape(Call& call) {
  const Value x = call.Input(0);
  const auto clamp = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  Graph& graph = call.graph();
  const Shape sizes = Dimensions(x.shape(), clamp(call.Int("start", 0)), clamp(call.Int("end", x.rank())));
  if (std::ranges::none_of(sizes, [&](int64_t size) { return IsOpen(graph, size); }))
    return call.Return(graph.Ints(sizes));
  std::vector<Value> lengths;
  for (const int64_t size : sizes) lengths.push_back(LengthOf(graph, size));
  call.Return(Stack(std::move(lengths), 0));
}

void LowerRange(Call& call) {
  const Value start = Reshape(call.Input(0), {});
  const auto read = [&](size_t input) {
    if (const std::optional<double> exact = call.OperandAt(input).exact) return *exact;
    return start.is_float() ? static_cast<double>(call.ReadFloat(input)) : static_cast<double>(call.ReadInt(input));
  };
  Check(read(2) != 0, "The step cannot be 0.");
  const double distance = read(1) - read(0);
  // Subtracting in the inputs' own precision is what decides the length elsewhere.
  const bool single = start.is_float() && !call.OperandAt(2).exact;
  const double count = std::ceil((single ? static_cast<float>(distance) : distance) / read(2));
  if (!(count <= static_cast<double>(limits::kFoldedElements))) {
    Fail(ErrorCode::kUnsupported, "A range of ", count, " numbers is past the limit of ", limits::kFoldedElements, ".");
  }
  const Value steps = Cast(Arange(call.graph(), static_cast<int64_t>(std::max(count, 0.0))), start.type());
  call.Return((steps * Reshape(call.Input(2), {})) + start);
}

void LowerEyeLike(Call& call) {
  const Value x = call.InputOfRank(0, 2);
  Graph& graph = call.graph();
  const Value diagonals = Arange(graph, x.dim(1)) - Unsqueeze(Arange(graph, x.dim(0)), 1);
  const DataType type = call.Find("dtype") == nullptr ? x.type() : call.Type("dtype");
  call.Return(Cast(Equal(diagonals, graph.Int(call.Int("k", 0))), type));
}

void LowerOneHot(Call& call) {
  Graph& graph = call.graph();
  const int64_t depth = call.ReadInt(1);
  Check(depth > 0 && depth <= limits::kFoldedElements, "The depth ", depth, " is not a usable count.");
  const Value values = Reshape(call.Input(2), {2});
  const int axis = NormalizeAxis(call.Int("axis", -1), call.Input(0).rank() + 1);
  Value indices = Unsqueeze(ToInt64(call.Input(0)), axis);
  indices = Select(Less(indices, graph.Int(0)), indices + graph.Int(depth), indices);
  const Value hot = Equal(indices, AlongAxis(Arange(graph, depth), axis, indices.rank()));
  call.Return(Select(hot, Pick(values, 0, 1), Pick(values, 0, 0)));
}

constexpr Operator kRows[] = {
    {"Constant", 1, "", "value value_float value_floats value_int value_ints", LowerConstant},
    {"ConstantOfShape", 9, "c", "value", LowerConstantOfShape},
    {"EyeLike", 9, "s", "dtype=type k", LowerEyeLike},
    {"OneHot", 9, "nck", "axis", LowerOneHot},
    {"Range", 11, "ccc", "stash_type", LowerRange},
    {"Shape", 1, "s", "start end", LowerShape},
    {"Size", 1, "s", "", [](Call& call) { call.Return(call.graph().Int(call.Input(0).size())); }},
};

}  // namespace

Family GeneratorOperators() { return kRows; }

}  // namespace ontrain::lowering
