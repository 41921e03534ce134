#include "kernels/attention.h"

#include <span>

#include "base/parallel.h"
#include "cpu/kernel.h"

namespace ontrain::cpu {
namespace {

// q, k, v, the bias, the cuts, the key, and where the bias replaces the product.
using Operands = std::span<const View>;

int64_t CountHeads(const View& view) { return view.shape[0] * view.shape[1]; }

// The matrix at `index` among those of the view's first two axes, or null if the view is absent.
float* MatrixAt(const Frame& frame, const View& view, int64_t index) {
  return view.present() ? frame.Data(view) + (index * view.shape[2] * view.shape[3]) : nullptr;
}

kernels::AttentionHead HeadAt(const Frame& frame, const Instruction& instruction, const View& shifts,
                              const View& factors, int64_t index) {
  const Operands operands = instruction.inputs;
  const View& q = operands[0];
  const View& v = operands[2];
  const int64_t heads = q.shape[1];
  const int64_t group = index / (heads / v.shape[1]);
  kernels::AttentionHead head{.queries = static_cast<int>(q.shape[2]),
                              .keys = static_cast<int>(v.shape[2]),
                              .depth = static_cast<int>(q.shape[3]),
                              .width = static_cast<int>(v.shape[3]),
                              .q = MatrixAt(frame, q, index),
                              .k = MatrixAt(frame, operands[1], group),
                              .v = MatrixAt(frame, v, group),
                              .shifts = MatrixAt(frame, shifts, index),
                              .factors = MatrixAt(frame, factors, index)};
  if (const View& bias = operands[3]; bias.present()) {
    const int64_t own = (index / heads % bias.shape[0] * bias.shape[1]) + (index % bias.shape[1]);
    head.bias = {MatrixAt(frame, bias, own), bias.shape[2] == 1 ? 0 : head.keys};
    head.replaced = MatrixAt(frame, operands[6], own);
    if (operands[4].present()) head.cuts = frame.Data<int64_t>(operands[4]) + (own * head.queries * 2);
  }
  if (operands[5].present())
    head.dropout = {frame.RandomKey(instruction, operands[5]), instruction.As<RandomStream>().ratio};
  head.first_score = index * head.queries * head.keys;
  return head;
}

// Of the two products, as if no key were hidden.
double FlopsOf(Operands operands) {
  const Shape& q = operands[0].shape;
  const Shape& v = operands[2].shape;
  return 2 * static_cast<double>(Product(q, 0, 3)) * static_cast<double>(v[2] * (q[3] + v[3]));
}

}  // namespace

template <>
Kernel Bind<Op::kAttention>(const Instruction& instruction) {
  const auto run = [&instruction, &in = instruction.inputs, &out = instruction.outputs](const Frame& frame) {
    const int64_t blocks = DivideRoundingUp(in[0].shape[2], kernels::kQueryBlock);
    ParallelFor(CountHeads(in[0]) * blocks, [&](int64_t task) {
      kernels::AttendBlock(HeadAt(frame, instruction, out[1], out[2], task / blocks),
                           static_cast<int>(task % blocks) * kernels::kQueryBlock,
                           MatrixAt(frame, out[0], task / blocks));
    });
  };
  return {run, 0, FlopsOf(instruction.inputs)};
}

template <>
Kernel Bind<Op::kAttentionGradient>(const Instruction& instruction) {
  const auto run = [&instruction, &in = instruction.inputs, &out = instruction.outputs](const Frame& frame) {
    ParallelFor(CountHeads(in[0]), [&](int64_t head) {
      const auto at = [&](const View& view) { return MatrixAt(frame, view, head); };
      kernels::AttentionGradient(HeadAt(frame, instruction, in[7], in[8], head),
                                 {at(in[9]), at(in[10]), at(out[0]), at(out[1]), at(out[2])});
    });
  };
  return {run, 0, 2 * FlopsOf(instruction.inputs)};
}

}  // namespace ontrain::cpu
