// Softmax, cross-entropy and layer normalisation. Several threads share a row, and each writes only the elements that
// it reads, so all work in place.
#include <algorithm>
#include <bit>

#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// `code` sees `row`, and `is_first`, which holds in one of its threads. "#" stands for a loop over the thread's own
// elements, at the flat index i in column c.
void ForRows(Shader& shader, const View& x, std::string_view code) {
  constexpr int64_t kElementsEach = 4;
  const AxisSplit split(x, x.rank() - 1, x.rank());
  const int64_t lanes =
      std::min<int64_t>(kThreads, std::bit_ceil<uint32_t>(DivideRoundingUp(split.length, kElementsEach)));
  shader.With("rows", split.outer).With("width", split.length).With("lanes", lanes);
  shader.Combines("row_sum", "f32", "a + b", "u.lanes")
      .ForGroups(DivideRoundingUp(split.outer, kThreads / lanes),
                 Text(R"(
  let row = group * (256 / u.lanes) + thread / u.lanes;
  let lane = thread % u.lanes;
  let is_first = lane == 0 && row < u.rows;
  let width = select(0, u.width, row < u.rows);
)",
                      Filled(code, '#', "for (var c = lane; c < width; c += u.lanes) { let i = row * width + c;")));
}

// Gives `code` the parts of a softmax of x that cannot overflow: `shift`, and the `total` of exp(x - shift).
void ForShiftedRows(Shader& shader, const View& x, std::string_view code) {
  ForRows(shader.Reads("x", x).Combines("row_max", "f32", "floatMaximum(a, b)", "u.lanes"), x,
          Text(R"(
  var shift = -infinity();
  # shift = floatMaximum(shift, x(i)); }
  shift = row_max(shift);
  if (bitcast<u32>(shift) == 0xff800000) { shift = 0; }
  var total = 0.0;
  # total += floatExp(x(i) - shift); }
  total = row_sum(total);
  if (bitcast<u32>(total) == 0) { total = 1; }
)",
               code));
}

}  // namespace

template <>
void Emit<Op::kSoftmax>(const Instruction& instruction, Kernel& kernel) {
  ForShiftedRows(kernel.Add().Writes("y", instruction.outputs[0]), instruction.inputs[0],
                 "# set_y(i, floatExp(x(i) - shift) / total); }");
}

template <>
void Emit<Op::kLogSoftmax>(const Instruction& instruction, Kernel& kernel) {
  ForShiftedRows(kernel.Add().Writes("y", instruction.outputs[0]), instruction.inputs[0],
                 "# set_y(i, x(i) - shift - floatLog(total)); }");
}

template <>
void Emit<Op::kSoftmaxGradient>(const Instruction& instruction, Kernel& kernel) {
  const View& dx = instruction.outputs[0];
  ForRows(kernel.Add().Reads("dy", instruction.inputs[0]).Reads("y", instruction.inputs[1]).Writes("dx", dx), dx, R"(
  var mean = 0.0;
  # mean += dy(i) * y(i); }
  mean = row_sum(mean);
  # set_dx(i, y(i) * (dy(i) - mean)); })");
}

template <>
void Emit<Op::kCrossEntropy>(const Instruction& instruction, Kernel& kernel) {
  Shader& shader = kernel.Add().Reads("labels", instruction.inputs[1]).Reads("weights", instruction.inputs[2]);
  shader.Writes("gradient", instruction.outputs[0]).Writes("loss", instruction.outputs[1]);
  ForShiftedRows(shader, instruction.inputs[0], R"(
  let weight = weights(row);
  let counts = is_nan(weight) || weight != 0;
  let label = labels(row).x;
  #
    let shifted = x(i) - shift;
    if (c == label) { set_loss(row, select(0, weight * (floatLog(total) - shifted), counts)); }
    set_gradient(i, select(0, weight * (floatExp(shifted) / total - f32(c == label)), counts));
  })");
}

template <>
void Emit<Op::kLayerNorm>(const Instruction& instruction, Kernel& kernel) {
  const auto& norm = instruction.As<Normalization>();
  const std::vector<View>& in = instruction.inputs;
  const std::vector<View>& out = instruction.outputs;
  Shader& shader = kernel.Add().Reads("x", in[0]).Reads("scale", in[1]).Reads("bias", in[2]);
  shader.Writes("y", out[0]).Writes("means", out[1]).Writes("inverses", out[2]);
  ForRows(shader.WithFloat("epsilon", norm.epsilon).With("centered", norm.centered ? 1 : 0), in[0], R"(
  var mean = 0.0;
  if (u.centered != 0) {
    # mean += x(i); }
    mean = floatDivide(row_sum(mean), f32(u.width));
  }
  var squares = 0.0;
  # squares += (x(i) - mean) * (x(i) - mean); }
  let inverse = 1 / floatSqrt(row_sum(squares) / f32(u.width) + u.epsilon);
  # set_y(i, (x(i) - mean) * inverse * scale(c) + bias(c)); }
  if (is_first) { set_means(row, mean); set_inverses(row, inverse); })");
}

template <>
void Emit<Op::kLayerNormGradient>(const Instruction& instruction, Kernel& kernel) {
  const std::vector<View>& in = instruction.inputs;
  const std::vector<View>& out = instruction.outputs;
  Shader operands;
  operands.Reads("dy", in[0]).Reads("x", in[1]).Reads("means", in[3]).Reads("inverses", in[4]);
  operands.Defines("fn normalized(i: u32, row: u32) -> f32 { return (x(i) - means(row)) * inverses(row); }");
  // These come first, since dx may overwrite dy.
  const AxisSplit columns(in[0], 0, in[0].rank() - 1);
  if (out[1].present()) EmitReduction(kernel, operands, "dy(i) * normalized(i, j)", Reducer::kSum, columns, out[1]);
  if (out[2].present()) EmitReduction(kernel, Shader().Reads("x", in[0]), "x(i)", Reducer::kSum, columns, out[2]);

  Shader& shader = (kernel.Add() = operands).Reads("scale", in[2]).Writes("dx", out[0]);
  ForRows(shader.With("centered", instruction.As<Normalization>().centered ? 1 : 0), in[0], R"(
  var mean = 0.0;
  var slope = 0.0;
  # mean += dy(i) * scale(c); slope += dy(i) * scale(c) * normalized(i, row); }
  mean = select(0, row_sum(mean) / f32(u.width), u.centered != 0);
  slope = row_sum(slope) / f32(u.width);
  # set_dx(i, (dy(i) * scale(c) - mean - normalized(i, row) * slope) * inverses(row)); })");
}

}  // namespace ontrain::webgpu
