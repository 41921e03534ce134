#include <utility>

#include "cpu/kernel.h"
#include "kernels/matmul.h"

namespace ontrain::cpu {

template <>
Kernel Bind<Op::kMatMul>(const Instruction& instruction) {
  const View& a = instruction.inputs[0];
  const View& b = instruction.inputs[1];
  const View& y = instruction.outputs[0];
  const auto& bounds = instruction.As<Bounds>();
  const bool accumulates = instruction.write != Write::kOverwrite;
  kernels::MatMulShape shape = {.shape = y.shape,
                                .depth = a.shape.back(),
                                .a_strides = a.strides,
                                .b_strides = b.strides,
                                .addend_strides = accumulates ? y.strides : instruction.inputs[2].strides,
                                .y_strides = y.strides,
                                .clamp = {bounds.low, bounds.high},
                                .b_type = b.type};
  shape.b_strides.insert(shape.b_strides.begin(), y.rank() - b.rank(), 0);
  kernels::MatMul product(std::move(shape));
  const int64_t workspace_bytes = product.WorkspaceBytes();
  auto run = [&instruction, product = std::move(product)](const Frame& frame) {
    const auto& inputs = instruction.inputs;
    float* result = frame.Data(instruction.outputs[0]);
    product.Run(frame.Data(inputs[0]), frame.Data(inputs[1]), frame.Adds(instruction) ? result : frame.Data(inputs[2]),
                result, reinterpret_cast<float*>(frame.workspace));
  };
  return {std::move(run), workspace_bytes, 2 * static_cast<double>(y.size()) * static_cast<double>(a.shape.back())};
}

template <>
Kernel Bind<Op::kQuantizedMatMul>(const Instruction& instruction) {
  const auto& format = instruction.As<Quantization>();
  const Shape& a = instruction.inputs[0].shape;
  const Shape& y = instruction.outputs[0].shape;
  const kernels::QuantizedShape shape = {.m = a[0],
                                         .n = format.transposed ? a[1] : y[1],
                                         .k = format.transposed ? y[1] : a[1],
                                         .bits = format.bits,
                                         .block_size = format.block_size,
                                         .transposed = format.transposed};
  const auto run = [&instruction, shape](const Frame& frame) {
    const auto& inputs = instruction.inputs;
    kernels::QuantizedWeights weights = {.codes = frame.Data<uint8_t>(inputs[1]), .scales = frame.Data(inputs[2])};
    if (inputs[3].type == DataType::kFloat32) {
      weights.zero_points = frame.Data(inputs[3]);
    } else {
      weights.packed_zero_points = frame.Data<uint8_t>(inputs[3]);
    }
    kernels::QuantizedMatMul(shape, frame.Data(inputs[0]), weights, frame.Data(instruction.outputs[0]),
                             reinterpret_cast<float*>(frame.workspace));
  };
  const double flops = 2 * static_cast<double>(shape.m) * static_cast<double>(shape.n * shape.k);
  return {run, kernels::QuantizedWorkspaceBytes(shape), flops};
}

}  // namespace ontrain::cpu
