#include "kernels/recurrent.h"

#include "cpu/kernel.h"

namespace ontrain::cpu {
namespace {

kernels::RecurrentInputs InputsOf(const Frame& frame, const std::vector<View>& in) {
  const auto data = [&](size_t index) { return index < in.size() ? frame.Data(in[index]) : nullptr; };
  return {data(0), data(1), data(2), data(3), data(4), frame.Data<int64_t>(in[5]), data(6), data(7), data(8), data(9)};
}

Kernel BindLoop(const Instruction& instruction, bool backward) {
  const Shape& sums = instruction.inputs[0].shape;
  const View& weights = instruction.inputs[1];
  const kernels::RecurrentLayer layer{instruction.As<Recurrence>(), static_cast<int>(sums[0]),
                                      static_cast<int>(sums[1]), static_cast<int>(weights.shape[1])};
  const auto run = [&instruction, layer, backward](const Frame& frame) {
    const kernels::RecurrentInputs in = InputsOf(frame, instruction.inputs);
    const auto out = [&](size_t index) { return frame.Data(instruction.outputs[index]); };
    auto* workspace = reinterpret_cast<float*>(frame.workspace);
    if (backward) {
      kernels::RecurBackward(layer, in, {.gates = out(0), .hidden = out(1), .cell = out(2)}, workspace);
    } else {
      kernels::Recur(layer, in, {.gates = out(0), .cell = out(3), .states = out(1), .memories = out(2)}, workspace);
    }
  };
  return {run, kernels::RecurrentWorkspaceBytes(layer),
          2 * static_cast<double>(sums[0] * sums[1]) * static_cast<double>(weights.size())};
}

}  // namespace

template <>
Kernel Bind<Op::kRecurrent>(const Instruction& instruction) {
  return BindLoop(instruction, /*backward=*/false);
}

template <>
Kernel Bind<Op::kRecurrentGradient>(const Instruction& instruction) {
  return BindLoop(instruction, /*backward=*/true);
}

}  // namespace ontrain::cpu
