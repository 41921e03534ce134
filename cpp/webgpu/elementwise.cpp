// Formulas and copies: a thread for each element.
#include <utility>

#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// `type` is that of the operands.
std::string Call(Function function, DataType type, std::string_view arguments) {
  if (type == DataType::kFloat32) return Text("float", NameOf(function), "(", arguments, ")");
  return Text("to_", NameOf(IsComparison(function) ? DataType::kBool : type), "(int", NameOf(function), "(", arguments,
              "))");
}

std::string Cast(const std::string& x, DataType from, DataType to) {
  if (from == to) return x;
  if (to == DataType::kFloat32) return Text("float_of(", x, ")");
  if (from != DataType::kFloat32) return Text("to_", NameOf(to), "(", x, ")");
  return to == DataType::kBool ? Text("truth(is_nan(", x, ") || ", x, " != 0)")
                               : Text("to_", NameOf(to), "(int_of(", x, "))");
}

// `types` are those of the registers before this step's.
std::string Expression(Shader& shader, const Formula::Step& step, const std::vector<DataType>& types) {
  const auto operand = [&](size_t index) { return Text("r", step.operands[index]); };
  const DataType type = types[step.operands[0]];
  if (step.function == Function::kCast) return Cast(operand(0), type, step.type);
  if (step.function == Function::kSelect)
    return Text("select(", operand(2), ", ", operand(1), ", ", operand(0), ".x != 0)");
  std::string arguments = step.operands[1] < 0 ? operand(0) : Text(operand(0), ", ", operand(1));
  if (step.function == Function::kClamp || step.function == Function::kClampGradient) {
    shader.WithFloat(Text("low", types.size()), step.bounds.low)
        .WithFloat(Text("high", types.size()), step.bounds.high);
    arguments += Format(", u.low$0, u.high$0", types.size());
  }
  return Call(step.function, type, arguments);
}

void EmitZeros(Kernel& kernel, const View& y) {
  Shader& shader = kernel.Add();
  shader.launch.shares_dispatch = true;
  shader.Writes("y", y).ForEach(y.size(), Text("set_y(i, ", WgslType(y.type), "());"));
}

}  // namespace

std::string Binary(Function function, DataType type) { return Call(function, type, "a, b"); }

void EmitCopy(Kernel& kernel, const View& x, const View& y, std::string_view adds, bool shares_dispatch) {
  Shader& shader = kernel.Add();
  shader.launch.shares_dispatch = shares_dispatch;
  shader.Reads("x", x).Writes("y", y).Locates(x.shape, {x.strides, y.strides});
  shader.ForEach(x.size(), Format(R"(
  locate(i);
  var b = x(at0);
  if ($0) { let a = y(at1); b = $1; }
  set_y(at1, b);)",
                                  adds, Binary(Function::kAdd, y.type)));
}

template <>
void Emit<Op::kElementwise>(const Instruction& instruction, Kernel& kernel) {
  const auto& formula = instruction.As<Formula>();
  Shader& shader = kernel.Add();
  std::string code = "locate(i);\n";
  std::vector<DataType> types;
  std::vector<Shape> strides;
  // All is read before anything is written, since an output may lie where an input does.
  for (const View& input : instruction.inputs) {
    shader.Reads(Text("x", types.size()), input);
    code += Format("let r$0 = x$0(at$0);\n", types.size());
    types.push_back(input.type);
    strides.push_back(input.strides);
  }
  for (const Formula::Step& step : formula.steps) {
    code += Text("let r", types.size(), " = ", Expression(shader, step, types), ";\n");
    types.push_back(step.type);
  }
  for (size_t i = 0; i < formula.results.size(); ++i) {
    shader.Writes(Text("y", i), instruction.outputs[i]);
    code += Text("set_y", i, "(i, r", formula.results[i], ");\n");
  }
  shader.Locates(instruction.outputs[0].shape, std::move(strides)).ForEach(instruction.outputs[0].size(), code);
}

template <>
void Emit<Op::kStore>(const Instruction& instruction, Kernel& kernel) {
  EmitCopy(kernel, instruction.inputs[0], instruction.outputs[0], "u.adds != 0", /*shares_dispatch=*/true);
}

template <>
void Emit<Op::kWiden>(const Instruction& instruction, Kernel& kernel) {
  EmitCopy(kernel, instruction.inputs[0], instruction.outputs[0]);
}

template <>
void Emit<Op::kAssemble>(const Instruction& instruction, Kernel& kernel) {
  const auto& assembly = instruction.As<Assembly>();
  const View& output = instruction.outputs[0];
  if (!assembly.tiled) EmitZeros(kernel, output);
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    const View& piece = instruction.inputs[i];
    View place{output.buffer, output.type, output.offset, piece.shape, ContiguousStrides(output.shape)};
    for (int axis = 0; axis < output.rank() && piece.size() > 0; ++axis) {
      place.offset += assembly.regions[i].starts[axis] * place.strides[axis];
      // A step that is never taken may be of any size.
      if (piece.shape[axis] > 1) place.strides[axis] *= assembly.regions[i].steps[axis];
    }
    EmitCopy(kernel, piece, place, assembly.tiled ? "false" : "true", assembly.tiled);
  }
}

}  // namespace ontrain::webgpu
