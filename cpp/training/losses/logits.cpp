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

// Where an axis of the chain's source lies in the output, if it is still one axis.
std::optional<int> AxisInOutput(const Rearranged& chain, int source_axis) {
  // A row that is broadcast over the other axes has a stride only along the classes.
  const int64_t classes = chain.source.dim(source_axis);
  Shape row(chain.source.rank(), 1);
  row[source_axis] = classes;
  const Value marker = chain.Replay(Reshape(Arange(chain.source.graph(), classes), row));
  std::optional<int> found;
  int moving_axes = 0;
  for (int axis = 0; axis < marker.rank(); ++axis) {
    if (marker.dim(axis) == 1 || marker.strides()[axis] == 0) continue;
    ++moving_axes;
    if (marker.dim(axis) == classes) found = axis;
  }
  return moving_axes == 1 ? found : std::nullopt;
}

// log(p), or log(1 - p) for the `complement`. `depth` bounds the recursion.
Value LogOf(Value p, bool complement, int depth = 4) {
  // Its logarithm has a finite gradient.
  constexpr float kLeast = 1e-30F;
  const Rearranged chain(p);
  const Node& node = chain.source.node();
  const std::optional<Function> function = FunctionOf(chain.source);
  if (function == Function::kSigmoid) return chain.Replay(-Softplus(complement ? node.inputs[0] : -node.inputs[0]));
  if (function == Function::kExp && !complement) return chain.Replay(node.inputs[0]);
  if (node.op == Op::kSoftmax && !complement) return chain.Replay(LogSoftmax(node.inputs[0], -1));
  if (depth > 0 && function == Function::kSubtract && UniformValue(node.inputs[0]) == 1) {
    return chain.Replay(LogOf(node.inputs[1], !complement, depth - 1));
  }
  if (depth > 0 && function == Function::kDivide && !complement) {
    return chain.Replay(LogOf(node.inputs[0], false, depth - 1) - LogOf(node.inputs[1], false, 0));
  }
  if (depth > 0 && node.op == Op::kAssemble && node.As<Assembly>().tiled) {
    std::vector<Value> pieces;
    for (const Value piece : node.inputs) pieces.push_back(LogOf(piece, complement, depth - 1));
    return chain.Replay(Assemble(pieces, node.As<Assembly>().regions, chain.source.shape()));
  }
  return Log(Maximum(complement ? 1 - p : p, p.graph().Float(kLeast)));
}

}  // namespace

std::optional<SoftmaxLogits> BehindSoftmax(Value output) {
  const Rearranged chain(output);
  const Node& node = chain.source.node();
  if (node.op != Op::kSoftmax && node.op != Op::kLogSoftmax) return {};
  return SoftmaxLogits{chain.Replay(node.inputs[0]), AxisInOutput(chain, chain.source.rank() - 1)};
}

SoftmaxLogits LogitsOfProbabilities(Value output) {
  SoftmaxLogits found{LogOf(output, false), {}};
  const Rearranged chain(output);
  if (FunctionOf(chain.source) != Function::kDivide) return found;
  // A softmax that is spelled out divides by a sum that repeats along the classes.
  const Value total = chain.source.node().inputs[1];
  std::vector<int> repeated;
  for (int axis = 0; axis < total.rank(); ++axis) {
    if (total.dim(axis) > 1 && total.strides()[axis] == 0) repeated.push_back(axis);
  }
  if (repeated.size() == 1 && !UniformValue(total)) found.axis = AxisInOutput(chain, repeated[0]);
  return found;
}

Value LogOdds(Value output) {
  const Rearranged chain(output);
  if (FunctionOf(chain.source) == Function::kSigmoid) return chain.Replay(chain.source.node().inputs[0]);
  return LogOf(output, false) - LogOf(output, true);
}

Shape LeadingShape(Value x) { return {x.shape().begin(), x.shape().end() - 1}; }

Value AsMatrix(Value x) { return Reshape(x, {Product(x.shape(), 0, x.rank() - 1), x.dim(-1)}); }

Value BestClasses(Value rows) { return Squeeze(TopPositions(rows, 1, 1, true), 1); }

}  // namespace ontrain::training
