// The part of Graph that computes values while the graph is being built.

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "graph/cost.h"
#include "graph/graph.h"

namespace ontrain {

bool Graph::CanEvaluate(Value value) const { return evaluable_[value.node().id]; }

Tensor Graph::Evaluate(Value value) {
  if (!CanEvaluate(value)) {
    Fail(ErrorCode::kUnsupported, "A shape, axis or branch depends on the model's weights or on an input of more than ",
         limits::kShapeInputElements, " elements. Export the model so that shapes follow from the inputs' shapes.");
  }
  for (std::vector<Value> pending = {value.base()}; !pending.empty();) {
    const Value next = pending.back();
    const size_t depth = pending.size();
    if (!known_.contains(next.id())) {
      for (const Value input : next.node().inputs) {
        if (input && !known_.contains(input.base().id())) pending.push_back(input.base());
      }
      if (pending.size() > depth) continue;
      Compute(next.node());
    }
    pending.pop_back();
  }

  const Tensor& base = known_.at(value.base().id());
  if (value.contiguous() && value.size() == base.size()) return base.Reshaped(value.shape());
  std::array copy = {Tensor::Placeholder(value.type(), value.shape())};
  Run(Op::kElementwise, Formula{{{Function::kCast, value.type(), {0, -1, -1}, {}}}, {1}}, {&value, 1}, copy);
  return copy[0];
}

void Graph::Compute(const Node& node) {
  const int first = node.outputs[0].id();
  if (node.op == Op::kConstant) {
    known_[first] = node.As<Tensor>();
  } else if (node.op == Op::kInput) {
    consulted_slots_.push_back(node.As<InputSlot>().index);
    known_[first] = feeds_.at(first);
  } else {
    std::vector<Tensor> outputs;
    for (const Value output : node.outputs) outputs.push_back(Tensor::Placeholder(output.type(), output.shape()));
    Run(node.op, node.attributes, node.inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) known_[node.outputs[i].id()] = outputs[i];
  }
}

void Graph::Run(Op op, const Attributes& attributes, std::span<const Value> inputs, std::span<Tensor> outputs) {
  Instruction instruction{op, attributes, {}, {}};
  std::vector<std::byte*> buffers;
  for (const Value input : inputs) {
    instruction.inputs.push_back(input ? input.ViewIn(static_cast<int>(buffers.size())) : View{});
    if (input) buffers.push_back(known_.at(input.base().id()).data<std::byte>());
  }
  for (const Tensor& output : outputs) {
    const int buffer = static_cast<int>(buffers.size() + instruction.outputs.size());
    instruction.outputs.push_back({buffer, output.type(), 0, output.shape(), ContiguousStrides(output.shape())});
  }

  const double work = static_cast<double>(outputs[0].size()) * std::max(1.0, TermsPerOutput(instruction));
  if (work > static_cast<double>(limits::kFoldedElements - folded_elements_)) {
    Fail(ErrorCode::kUnsupported, "Working out the model's shapes and constants is past the limit of ",
         limits::kFoldedElements, " elements.");
  }
  folded_elements_ += static_cast<int64_t>(work);

  for (Tensor& output : outputs) {
    output = Tensor(output.type(), output.shape());
    buffers.push_back(output.data<std::byte>());
  }
  evaluator_(instruction, buffers);
}

}  // namespace ontrain
