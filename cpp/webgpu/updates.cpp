// The optimizer's step. It has a launch for each parameter, and a few dispatches run them all.
#include <array>
#include <optional>
#include <span>

#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// `code` sees the gradient g, the weights w, and coefficient(n). It writes the tensors that are `updated`.
void EmitUpdate(const Instruction& instruction, Kernel& kernel, std::span<const char* const> updated,
                std::string_view code) {
  const View& table = instruction.inputs[1];
  const auto parameters = static_cast<size_t>(table.shape[0]);
  const size_t each = instruction.outputs.size() / parameters;
  for (size_t parameter = 0; parameter < parameters; ++parameter) {
    const View& gradient = instruction.inputs[2 + parameter];
    View row = table;
    row.offset += static_cast<int64_t>(parameter) * table.shape[1];
    Shader& shader =
        kernel.Add().Reads("factor", instruction.inputs[0]).Reads("coefficient", row).Reads("gradient", gradient);
    for (size_t i = 0; i < each; ++i) shader.Writes(updated[i], instruction.outputs[(parameter * each) + i]);
    shader.launch.shares_dispatch = true;
    shader.WithFloat("tiny", kTinyMoment)
        .Defines("fn zero_if_tiny(x: f32) -> f32 { return select(x, 0, abs(x) < u.tiny); }");
    shader.ForEach(gradient.size(), Text("  let w = weights(i);\n  var g = gradient(i) * factor(0);\n", code));
  }
}

}  // namespace

// Each workgroup leaves four numbers: its sum of squares, the same in units of 2^140 in case that overflows, whether
// any element is not finite, and its tensor.
template <>
void Emit<Op::kClipFactor>(const Instruction& instruction, Kernel& kernel) {
  constexpr int64_t kPiece = 4096;
  int64_t pieces = 0;
  for (const View& input : instruction.inputs) pieces += DivideRoundingUp(input.size(), kPiece);
  const View sums = kernel.Workspace(DataType::kFloat32, {pieces, 4});
  View own = sums;
  for (size_t tensor = 0; tensor < instruction.inputs.size(); ++tensor) {
    const View& x = instruction.inputs[tensor];
    Shader& shader = kernel.Add()
                         .Reads("x", x)
                         .Writes("sums", own)
                         .With("count", x.size())
                         .With("tensor", static_cast<int64_t>(tensor));
    shader.launch.shares_dispatch = true;
    shader.Combines("across", "vec3f", "a + b")
        .ForGroups(DivideRoundingUp(x.size(), kPiece), Format(R"(
  var sum = vec3f();
  for (var step = 0u; step < $0 / 256; step++) {
    let i = group * $0 + step * 256 + thread;
    let value = select(0, x(i), i < u.count);
    let scaled = ldexp(value, -70);
    sum += select(vec3f(0, 0, 1), vec3f(value * value, scaled * scaled, 0), is_finite(value));
  }
  let all = vec4f(across(sum), f32(u.tensor));
  if (thread < 4) { set_sums(4 * group + thread, all[thread]); })",
                                                              kPiece));
    own.offset += 4 * shader.launch.groups;
  }

  const std::optional<double> max_norm = instruction.As<Clipping>().max_norm;
  kernel.Add()
      .Reads("sums", sums)
      .Writes("factor", instruction.outputs[0])
      .Writes("flags", instruction.outputs[1])
      .With("pieces", pieces)
      .With("tensors", std::ssize(instruction.inputs))
      .With("clips", max_norm ? 1 : 0)
      .WithFloat("max_norm", static_cast<float>(max_norm.value_or(0)))
      .WithFloat("epsilon", static_cast<float>(kClippingEpsilon))
      .Combines("across", "vec2f", "a + b")
      .ForGroups(1, R"(
  for (var i = thread; i < u.tensors; i += 256) { set_flags(i, 0); }
  storageBarrier();
  var sum = vec2f();
  for (var i = 4 * thread; i < 4 * u.pieces; i += 4 * 256) {
    sum += vec2f(sums(i), sums(i + 1));
    if (sums(i + 2) != 0) { set_flags(u32(sums(i + 3)), nan()); }
  }
  sum = across(sum);
  var ratio = u.max_norm / (floatSqrt(sum.x) + u.epsilon);
  if (sum.y > 0x1p-40) { ratio = ldexp(u.max_norm / sqrt(sum.y), -70); }
  if (thread == 0) { set_factor(0, select(1, min(ratio, 1), u.clips != 0)); })");
}

template <>
void Emit<Op::kCheckFinite>(const Instruction& instruction, Kernel& kernel) {
  const View& y = instruction.outputs[0];
  Shader& shader = kernel.Add().Reads("x", instruction.inputs[0]).Reads("passed", instruction.inputs[1]).Writes("y", y);
  EmitCheck(shader.With("copied", y.size()), instruction.inputs[0].size(), "!is_finite(x(i))", "Int()",
            "for (var j = thread; j < u.copied; j += 256) { set_y(j, passed(j)); }");
}

template <>
void Emit<Op::kAdamUpdate>(const Instruction& instruction, Kernel& kernel) {
  EmitUpdate(instruction, kernel, std::array{"weights", "first", "second"}, R"(
  g += coefficient(7) * w;
  let m = zero_if_tiny(coefficient(0) * first(i) + coefficient(1) * g);
  let v = zero_if_tiny(coefficient(2) * second(i) + coefficient(3) * g * g);
  set_weights(i, coefficient(4) * w - coefficient(5) * (m / (floatSqrt(v) + coefficient(6))));
  set_first(i, m);
  set_second(i, v);)");
}

template <>
void Emit<Op::kSgdUpdate>(const Instruction& instruction, Kernel& kernel) {
  std::string code = "  g += coefficient(2) * w;\n";
  if (std::ssize(instruction.outputs) > instruction.inputs[1].shape[0]) {
    code += Text("  let v = zero_if_tiny(coefficient(1) * velocity(i) + g);\n  set_velocity(i, v);\n",
                 instruction.As<Momentum>().nesterov ? "  g += coefficient(1) * v;\n" : "  g = v;\n");
  }
  EmitUpdate(instruction, kernel, std::array{"weights", "velocity"},
             code + "  set_weights(i, w - coefficient(0) * g);");
}

}  // namespace ontrain::webgpu
