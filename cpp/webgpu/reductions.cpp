#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

int64_t PowerOfTwoFor(int64_t count, int64_t most) {
  return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))), most);
}

Function FunctionOf(Reducer reducer) {
  if (reducer == Reducer::kSum) return Function::kAdd;
  if (reducer == Reducer::kProduct) return Function::kMultiply;
  return reducer == Reducer::kMax ? Function::kMaximum : Function::kMinimum;
}

// What reducing nothing gives.
std::string Identity(Reducer reducer, DataType type) {
  const bool is_max = reducer == Reducer::kMax;
  const int number = reducer == Reducer::kProduct ? 1 : 0;
  if (!is_max && reducer != Reducer::kMin)
    return type == DataType::kFloat32 ? Text("f32(", number, ")") : Text("Int(", number, ", 0)");
  if (type == DataType::kFloat32) return is_max ? "-infinity()" : "infinity()";
  const auto extreme = static_cast<uint64_t>(VisitType(type, [&]<typename T>(T) {
    return static_cast<int64_t>(
        std::is_integral_v<T> ? (is_max ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max()) : 0);
  }));
  return Text("Int(", extreme & UINT32_MAX, ", ", extreme >> 32U, ")");
}

}  // namespace

// A workgroup's threads are spread over the inner axis first, so that neighbours read neighbours, then along the
// length, and then over the outer axis. If that leaves most of the GPU idle, the length is cut, and the parts are
// reduced next.
void EmitReduction(Kernel& kernel, Shader shader, std::string_view term, Reducer reducer, AxisSplit split,
                   const View& y) {
  constexpr int64_t kEnoughGroups = 512;
  constexpr int64_t kFewTerms = 4;
  constexpr int64_t kManyTerms = 32;
  const int64_t spacing = PowerOfTwoFor(split.inner, split.length > kManyTerms ? 16 : kThreads);
  const int64_t lanes = PowerOfTwoFor(DivideRoundingUp(split.length, kFewTerms), kThreads / spacing);
  const int64_t strips = DivideRoundingUp(split.inner, spacing);
  const auto groups_for = [&](int64_t rows) { return DivideRoundingUp(rows, kThreads / spacing / lanes) * strips; };
  const int64_t parts = split.length <= lanes * kManyTerms
                            ? 1
                            : std::clamp<int64_t>(kEnoughGroups / groups_for(split.outer), 1,
                                                  DivideRoundingUp(split.length, lanes * 2 * kFewTerms));
  const View sums = parts > 1 ? kernel.Workspace(y.type, {split.outer, parts, split.inner}) : y;
  const std::string combined = Binary(FunctionOf(reducer), y.type);

  (kernel.Add() = std::move(shader))
      .Writes("result", sums)
      .With("rows", split.outer * parts)
      .With("length", split.length)
      .With("inner", split.inner)
      .With("parts", parts)
      .With("strips", strips)
      .With("spacing", spacing)
      .With("lanes", lanes)
      .Combines("across", WgslType(y.type), combined, "u.lanes", "u.spacing")
      .ForGroups(groups_for(split.outer * parts), Format(R"(
  let column = group % u.strips * u.spacing + thread % u.spacing;
  let lane = thread / u.spacing % u.lanes;
  let row = (group / u.strips * 256 + thread) / (u.spacing * u.lanes);
  let is_inside = column < u.inner && row < u.rows;
  var a = $0;
  for (var j = row % u.parts * u.lanes + lane; is_inside && j < u.length; j += u.parts * u.lanes) {
    let i = (row / u.parts * u.length + j) * u.inner + column;
    let b = $1;
    a = $2;
  }
  a = across(a);
  if (is_inside && lane == 0) { set_result(row * u.inner + column, a); })",
                                                         Identity(reducer, y.type), term, combined));
  if (parts > 1) EmitReduction(kernel, Shader().Reads("x", sums), "x(i)", reducer, {sums, 1, 2}, y);
}

template <>
void Emit<Op::kReduce>(const Instruction& instruction, Kernel& kernel) {
  const auto& reduction = instruction.As<Reduction>();
  const View& x = instruction.inputs[0];
  EmitReduction(kernel, Shader().Reads("x", x), "x(i)", reduction.reducer,
                {x, reduction.begin_axis, reduction.end_axis}, instruction.outputs[0]);
}

template <>
void Emit<Op::kCumulativeSum>(const Instruction& instruction, Kernel& kernel) {
  const View& x = instruction.inputs[0];
  const int axis = instruction.As<Axis>().axis;
  const AxisSplit split(x, axis, axis + 1);
  kernel.Add()
      .Reads("x", x)
      .Writes("y", instruction.outputs[0])
      .With("length", split.length)
      .With("inner", split.inner)
      .ForEach(split.outer * split.inner, Format(R"(
  var a = $0();
  for (var j = 0u; j < u.length; j++) {
    let at = (i / u.inner * u.length + j) * u.inner + i % u.inner;
    let b = x(at);
    a = $1;
    set_y(at, a);
  })",
                                                 WgslType(x.type), Binary(Function::kAdd, x.type)));
}

// Each element counts those that come before it, until it is out of the race. It looks outwards from its own position,
// so that most stop early, in sorted and in constant rows too.
template <>
void Emit<Op::kTopPositions>(const Instruction& instruction, Kernel& kernel) {
  const View& x = instruction.inputs[0];
  const char* is_less = x.type == DataType::kFloat32 ? "!is_nan(a) && (is_nan(b) || a < b)" : "intLess(a, b).x != 0";
  const char* beats = instruction.As<Ranking>().largest ? "fn beats(b: $0, a: $0) -> bool { return $1; }"
                                                        : "fn beats(a: $0, b: $0) -> bool { return $1; }";
  kernel.Add()
      .Reads("x", x)
      .Writes("positions", instruction.outputs[0])
      .With("length", x.shape.back())
      .With("wanted", instruction.outputs[0].shape.back())
      .Defines(Format(beats, WgslType(x.type), is_less))
      .ForEach(x.size(), R"(
  let position = i % u.length;
  let own = x(i);
  var rank = 0u;
  for (var distance = 1u; distance < u.length && rank < u.wanted; distance++) {
    rank += u32(distance <= position && !beats(own, x(i - distance)));
    rank += u32(position + distance < u.length && beats(x(i + distance), own));
  }
  if (rank < u.wanted) { set_positions(i / u.length * u.wanted + rank, Int(position, 0)); })");
}

}  // namespace ontrain::webgpu
