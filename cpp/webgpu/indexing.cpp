#include <algorithm>

#include "backend/failures.h"
#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// row(i) gives an index that has been checked, counted from the start.
Shader& AddWithIndices(const Instruction& instruction, Kernel& kernel, const View& indices) {
  return kernel.Add()
      .Reads("indices", indices)
      .With("length", backend::RangeOfIndices(instruction).size)
      .Defines("fn row(i: u32) -> u32 { return indices(i).x + select(0, u.length, is_negative(indices(i))); }");
}

void CheckIndices(const Instruction& instruction, Kernel& kernel, const View& indices,
                  const View& checked = {.type = DataType::kInt64}) {
  Shader& shader = AddWithIndices(instruction, kernel, indices);
  shader.With("wraps", backend::RangeOfIndices(instruction).wraps ? 1 : 0).Writes("checked", checked);
  EmitCheck(
      shader, indices.size(),
      "row(i) >= u.length || any(indices(i) != to_int32(indices(i))) || (u.wraps == 0 && is_negative(indices(i)))",
      "indices(i)", "for (var i = thread; i < u.count; i += 256) { set_checked(i, Int(row(i), 0)); }");
}

Function FunctionOf(ScatterMode mode) {
  if (mode == ScatterMode::kAdd) return Function::kAdd;
  if (mode == ScatterMode::kMultiply) return Function::kMultiply;
  return mode == ScatterMode::kMax ? Function::kMaximum : Function::kMinimum;
}

// Updates must be applied in order, and there are no atomic floats. So every element of y belongs to one thread, which
// goes through all the indices and takes those of its share of the rows.
void ApplyUpdates(const Instruction& instruction, Kernel& kernel, const View& updates, int axis, ScatterMode mode) {
  constexpr int64_t kEnoughThreads = 65536;
  const View& indices = instruction.inputs[1];
  const View& y = instruction.outputs[0];
  const AxisSplit table(y, axis, axis + 1);
  const int64_t columns = table.outer * table.inner;
  const int64_t shares = std::min({DivideRoundingUp(kEnoughThreads, columns), table.length, indices.size()});
  const std::string combined = mode == ScatterMode::kReplace ? "b" : Binary(FunctionOf(mode), y.type);
  AddWithIndices(instruction, kernel, indices)
      .Reads("updates", updates)
      .Writes("y", y)
      .With("inner", table.inner)
      .With("shares", shares)
      .With("rows", indices.size())
      .ForEach(columns * shares, Format(R"(
  let outer = i / u.inner / u.shares;
  let share = i / u.inner % u.shares;
  for (var j = 0u; j < u.rows; j++) {
    if (row(j) % u.shares != share) { continue; }
    let at = (outer * u.length + row(j)) * u.inner + i % u.inner;
    let a = y(at);
    let b = updates((outer * u.rows + j) * u.inner + i % u.inner);
    set_y(at, $0);
  })",
                                        combined));
}

}  // namespace

void EmitCheck(Shader& shader, int64_t count, std::string_view is_bad, std::string_view value,
               std::string_view afterwards) {
  shader.launch.checks = true;
  shader.With("count", count).Combines("least", "u32", "min(a, b)");
  shader.ForGroups(count > 0 ? 1 : 0, Format(R"(
  var first = u.count;
  for (var i = thread; i < first; i += 256) { if ($0) { first = i; } }
  storageBarrier();
  let i = least(first);
  if (i < u.count) {
    if (is_running && thread == 0) { status = vec4u(u.check, i, $1); }
    return;
  }
$2)",
                                             is_bad, value, afterwards));
}

template <>
void Emit<Op::kGather>(const Instruction& instruction, Kernel& kernel) {
  const int axis = instruction.As<Axis>().axis;
  const View& y = instruction.outputs[0];
  CheckIndices(instruction, kernel, instruction.inputs[1]);
  AddWithIndices(instruction, kernel, instruction.inputs[1])
      .Reads("x", instruction.inputs[0])
      .Writes("y", y)
      .With("rows", y.shape[axis])
      .With("inner", AxisSplit(y, axis, axis + 1).inner)
      .ForEach(y.size(), R"(
  let line = i / u.inner;
  set_y(i, x((line / u.rows * u.length + row(line % u.rows)) * u.inner + i % u.inner));)");
}

template <>
void Emit<Op::kScatterAdd>(const Instruction& instruction, Kernel& kernel) {
  const View& y = instruction.outputs[0];
  CheckIndices(instruction, kernel, instruction.inputs[1]);
  kernel.Add().Writes("y", y).ForEach(y.size(), Text("if (u.adds == 0) { set_y(i, ", WgslType(y.type), "()); }"));
  ApplyUpdates(instruction, kernel, instruction.inputs[0], instruction.As<Axis>().axis, ScatterMode::kAdd);
}

template <>
void Emit<Op::kScatter>(const Instruction& instruction, Kernel& kernel) {
  CheckIndices(instruction, kernel, instruction.inputs[1]);
  EmitCopy(kernel, instruction.inputs[0], instruction.outputs[0]);
  kernel.shaders.back().launch.is_needless_in_place = true;
  ApplyUpdates(instruction, kernel, instruction.inputs[2], 0, instruction.As<ScatterMode>());
}

template <>
void Emit<Op::kCheckIndices>(const Instruction& instruction, Kernel& kernel) {
  CheckIndices(instruction, kernel, instruction.inputs[0], instruction.outputs[0]);
}

}  // namespace ontrain::webgpu
