#include "graph/custom.h"

#include <span>
#include <vector>

#include "cpu/kernel.h"
#include "kernels/copy.h"

namespace ontrain::cpu {
namespace {

int64_t BytesOf(const View& view) { return view.size() * SizeOf(view.type); }

// A custom operator fills every output, so those that nothing reads go to the workspace.
int64_t SpareBytes(const View& output) { return output.present() ? 0 : RoundUp(BytesOf(output), Buffer::kAlignment); }

std::vector<OntrainTensor> InputsOf(const Instruction& instruction, const Frame& frame) {
  std::vector<OntrainTensor> tensors;
  for (const View& input : instruction.inputs) {
    tensors.push_back(input.present() ? DescribeTensor(input.type, input.shape) : OntrainTensor{});
    tensors.back().data = frame.Data<std::byte>(input);
  }
  return tensors;
}

std::vector<OntrainTensor> ZeroedOutputsOf(const Instruction& instruction, const Frame& frame) {
  std::vector<OntrainTensor> tensors;
  std::byte* spare = frame.workspace;
  for (const View& output : instruction.outputs) {
    std::byte* data = output.present() ? frame.Data<std::byte>(output) : spare;
    spare += SpareBytes(output);
    kernels::FillWithZeros(data, BytesOf(output));
    tensors.emplace_back(DescribeTensor(output.type, output.shape)).data = data;
  }
  return tensors;
}

void RunForward(const CustomCall& custom, std::span<OntrainTensor> inputs, std::span<OntrainTensor> outputs) {
  OntrainCall call = {.input_count = static_cast<int32_t>(inputs.size()),
                      .output_count = static_cast<int32_t>(outputs.size()),
                      .inputs = inputs.data(),
                      .outputs = outputs.data()};
  custom.function->Forward(call);
  for (const OntrainTensor& output : outputs) {
    if (output.type != ONTRAIN_BOOL) continue;
    for (uint8_t& element : std::span(static_cast<uint8_t*>(output.data), output.size)) element = element == 0 ? 0 : 1;
  }
}

void RunBackward(const CustomCall& custom, std::span<OntrainTensor> saved, std::span<OntrainTensor> results) {
  const size_t inputs = custom.wanted.size();
  const size_t outputs = (saved.size() - inputs) / 2;
  std::vector<OntrainTensor> gradients(inputs);
  for (size_t i = 0, next = 0; i < inputs; ++i) {
    if (custom.wanted[i]) gradients[i] = results[next++];
  }
  OntrainCall call = {.input_count = static_cast<int32_t>(inputs),
                      .output_count = static_cast<int32_t>(outputs),
                      .inputs = saved.data(),
                      .outputs = &saved[inputs],
                      .output_gradients = &saved[inputs + outputs],
                      .input_gradients = gradients.data()};
  custom.function->Backward(call);
}

Kernel BindCustom(const Instruction& instruction) {
  int64_t workspace_bytes = 0;
  for (const View& output : instruction.outputs) workspace_bytes += SpareBytes(output);
  return {[&instruction](const Frame& frame) {
            std::vector<OntrainTensor> inputs = InputsOf(instruction, frame);
            std::vector<OntrainTensor> outputs = ZeroedOutputsOf(instruction, frame);
            (instruction.op == Op::kCustom ? RunForward : RunBackward)(instruction.As<CustomCall>(), inputs, outputs);
          },
          workspace_bytes};
}

}  // namespace

template <>
Kernel Bind<Op::kCustom>(const Instruction& instruction) {
  return BindCustom(instruction);
}

template <>
Kernel Bind<Op::kCustomGradient>(const Instruction& instruction) {
  return BindCustom(instruction);
}

}  // namespace ontrain::cpu
