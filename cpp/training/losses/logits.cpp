#include "training/losses/logits.h"

#include <vector>

#include "graph/ops.h"

namespace ontrain::training {
namespace {

// A value, and the reshapes and transposes that lead from it to the output, last first.
struct Rearranged {
  explicit Rearranged(Value output) : source(output) {
    while (true) {
      const Node& node = source.node();
      const bool copies = FunctionOf(source) == Function::kCast && node.inputs[0].is_float() &&
                          node.inputs[0].shape() == source.shape();
      if (!copies && node.op != Op::kReshape && node.op != Op::kTranspose) return;
      steps.push_back(source);
      source = node.inputs[0];
    }
  }

  // What the steps make of another value in the source's shape.
  [[nodiscard]] Value Replay(Value x) const {
    x = BroadcastTo(x, source.shape());
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const Node& node = step->node();
      x = node.op == Op::kTranspose ? Transpose(x, node.As<Permutation>().axes) : Reshape(x, step->shape());
    }
    return x;
  }

  Value source;
  std::vector<Value> steps;
};

}  // namespace

std::optional<SoftmaxLogits> BehindSoftmax(Value output) {
  const Rearranged chain(output);
  const Node& node = chain.source.node();
  if (node.op != Op::kSoftmax && node.op != Op::kLogSoftmax) return {};
  SoftmaxLogits found{chain.Replay(node.inputs[0]), {}};
  // A row that is broadcast over the other axes has a stride only along the classes.
  const int64_t classes = chain.source.dim(-1);
  const Value marker = chain.Replay(Arange(output.graph(), classes));
  int moving_axes = 0;
  for (int axis = 0; axis < marker.rank(); ++axis) {
    if (marker.dim(axis) == 1 || marker.strides()[axis] == 0) continue;
    ++moving_axes;
    if (marker.dim(axis) == classes) found.axis = axis;
  }
  if (moving_axes != 1) found.axis.reset();
  return found;
}

Value BehindSigmoid(Value output) {
  const Rearranged chain(output);
  return FunctionOf(chain.source) == Function::kSigmoid ? chain.Replay(chain.source.node().inputs[0]) : output;
}

std::optional<Projection> Projection::Behind(Value logits) {
  Value product = logits;
  while (product.node().op == Op::kReshape) product = product.node().inputs[0];
  const Node& node = product.node();
  const bool dense =
      node.op == Op::kMatMul && node.inputs[1].rank() == 2 && (node.inputs.size() < 3 || !node.inputs[2]);
  const bool quantized = node.op == Op::kQuantizedMatMul && !node.As<Quantization>().transposed;
  if ((!dense && !quantized) || product.dim(-1) != logits.dim(-1)) return {};
  return Projection(node, AsMatrix(node.inputs[0]));
}

Value Projection::Multiply(Value x, bool transposed) const {
  const std::vector<Value>& inputs = product_->inputs;
  if (weight()) return MatMul(x, transposed ? SwapAxes(weight(), 0, 1) : weight());
  Quantization format = product_->As<Quantization>();
  format.transposed = transposed;
  return QuantizedMatMul(x, inputs[1], inputs[2], inputs[3], format, hidden_.dim(1));
}

Value AsMatrix(Value x) { return Reshape(x, {Product(x.shape(), 0, x.rank() - 1), x.dim(-1)}); }

}  // namespace ontrain::training
