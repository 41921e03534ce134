#include "kernels/elementwise.h"

#include <array>
#include <vector>

#include "cpu/kernel.h"
#include "kernels/widen.h"
#include "kernels/work.h"

namespace ontrain::cpu {

template <>
Kernel Bind<Op::kElementwise>(const Instruction& instruction) {
  const auto& formula = instruction.As<Formula>();
  const View& output = instruction.outputs[0];
  if (instruction.inputs.size() == 1 && formula.steps.size() == 1 && formula.steps[0].function == Function::kCast &&
      instruction.inputs[0].type == output.type) {
    return Bind<Op::kStore>(instruction);
  }
  std::vector<kernels::Elementwise::Operand> operands;
  operands.reserve(instruction.inputs.size());
  for (const View& input : instruction.inputs) operands.push_back({input.type, input.strides});
  return {[&instruction, kernel = kernels::Elementwise(formula, output.shape, operands)](const Frame& frame) {
    std::array<std::byte*, Formula::kMaxSize> tensors = {};
    size_t count = 0;
    for (const View& view : instruction.inputs) tensors[count++] = frame.Data<std::byte>(view);
    for (const View& view : instruction.outputs) tensors[count++] = frame.Data<std::byte>(view);
    kernel.Run({tensors.data(), count});
  }};
}

template <>
Kernel Bind<Op::kWiden>(const Instruction& instruction) {
  return {[&x = instruction.inputs[0], &y = instruction.outputs[0]](const Frame& frame) {
    kernels::ParallelItems(x.size(), 1, [&](int begin, int end) {
      kernels::Widen(x.type, frame.Data<uint16_t>(x) + begin, frame.Data(y) + begin, end - begin);
    });
  }};
}

template <>
Kernel Bind<Op::kRandomMask>(const Instruction& instruction) {
  return {[&instruction](const Frame& frame) {
    const View& mask = instruction.outputs[0];
    kernels::RandomMask(frame.RandomKey(instruction, instruction.inputs[0]), instruction.As<RandomStream>().ratio,
                        frame.Data<uint8_t>(mask), mask.size());
  }};
}

template <>
Kernel Bind<Op::kRandomUniform>(const Instruction& instruction) {
  return {[&instruction](const Frame& frame) {
    const View& y = instruction.outputs[0];
    kernels::UniformNoise(frame.RandomKey(instruction, instruction.inputs[0]), frame.Data<float>(y), y.size());
  }};
}

}  // namespace ontrain::cpu
