#include "training/losses/expression.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "graph/ops.h"
#include "lowering/analysis.h"
#include "onnx/graph_index.h"
#include "training/losses/losses.h"

namespace ontrain::training {
namespace {

bool IsOwn(const onnx::Node& node, const char* op) { return node.domain == "ontrain" && node.op_type == op; }

bool IsReference(const onnx::Node& node) { return IsOwn(node, "Model") && IntAttribute(node, "reference", 0) != 0; }

Names StringsOf(const onnx::Node& node, const char* name) {
  const onnx::Attribute* attribute = node.FindAttribute(name);
  return attribute != nullptr ? attribute->strings : Names();
}

// Each token's position is the number of unmasked tokens before it.
Value PositionsUnder(Value mask) {
  return Relu(CumulativeSum(Cast(Cast(mask, DataType::kBool), DataType::kFloat32), -1) - 1);
}

// Checks the values against the model's inputs, and adds those that callers may omit.
lowering::Bindings Completed(Draft& draft, const Names& names, const std::vector<Value>& values) {
  const ModelInputs& declared = draft.declared_inputs();
  lowering::Bindings inputs;
  Feeds stand_ins;
  for (size_t i = 0; i < names.size(); ++i) {
    inputs[names[i]] = values[i];
    // An estimate's feeds are all floats.
    const ModelInputs::Input* input = declared.Find(names[i]);
    const bool is_estimate = input != nullptr && values[i].node().op == Op::kInput && draft.is_estimate();
    stand_ins.push_back({names[i], Tensor::Zeros(is_estimate ? input->type : values[i].type(), values[i].shape())});
  }
  const auto mask = inputs.find(declared.MaskName());
  const Value given_mask = mask != inputs.end() ? mask->second : Value();
  for (const auto& [name, tensor] : declared.Complete(stand_ins, {})) {
    Value& value = inputs[name];
    const bool follows_mask = given_mask && declared.Find(name)->role == InputRole::kPositions;
    if (!value && follows_mask && given_mask.shape() == tensor.shape()) value = PositionsUnder(given_mask);
    value = value ? Cast(value, tensor.type()) : draft.graph().Constant(tensor);
  }
  return inputs;
}

}  // namespace

void CheckExpression(const onnx::Model& expression, const lowering::Registry& registry) {
  const auto require = [](bool holds, const std::string& problem) {
    if (!holds) Fail(ErrorCode::kInvalidArgument, "The loss expression ", problem);
  };
  require(expression.graph.outputs.size() == 1, "must have one result.");
  require(!OutputsOfExpression(expression).empty(), "reads no output of the model, so nothing would be learned.");
  onnx::Model standard = expression;
  for (onnx::Node& node : standard.graph.nodes) {
    if (!IsOwn(node, "Model") && !IsOwn(node, "Detach")) continue;
    const bool is_model = node.op_type == "Model";
    require(node.inputs.size() == (is_model ? StringsOf(node, "inputs").size() : 1) &&
                node.outputs.size() == (is_model ? StringsOf(node, "outputs").size() : 1),
            Text("has a ", node.op_type, " node with the wrong number of inputs or outputs."));
    for (const std::string& output : node.outputs) standard.graph.inputs.push_back({.name = output});
  }
  std::erase_if(standard.graph.nodes, [](const auto& node) { return IsOwn(node, "Model") || IsOwn(node, "Detach"); });
  for (const lowering::Blocker& blocker : lowering::FindBlockers(standard, registry)) {
    Fail(ErrorCode::kUnsupported, "The loss expression cannot run ", blocker.op, " \"", blocker.node,
         "\": ", blocker.reason, ".");
  }
}

Names PartsOfExpression(const onnx::Model& expression) {
  Names parts;
  for (const onnx::Node& node : expression.graph.nodes) {
    const onnx::Attribute* part = IsOwn(node, "Model") ? node.FindAttribute("part") : nullptr;
    if (part != nullptr && !Contains(parts, part->s)) parts.push_back(part->s);
  }
  return parts;
}

Names OutputsOfExpression(const onnx::Model& expression) {
  Names outputs;
  for (const onnx::Node& node : expression.graph.nodes) {
    for (const std::string& name : IsOwn(node, "Model") ? StringsOf(node, "outputs") : Names()) {
      if (!Contains(outputs, name)) outputs.push_back(name);
    }
  }
  return outputs;
}

bool HasReference(const onnx::Model& expression) { return std::ranges::any_of(expression.graph.nodes, IsReference); }

LossGraph AddExpression(Draft& draft, const LossRequest& request) {
  const onnx::Model& expression = *request.loss.options.expression;
  lowering::Bindings known = draft.Inputs(kPrefixOfExpressionFeeds);
  const auto lower = [&](const Names& wanted) {
    try {
      return draft.Lower(expression, known, wanted);
    } catch (const Error& error) {
      Fail(error.code(), "In the loss expression, ", error.what());
    }
  };
  std::optional<int64_t> batch_size;
  uint64_t stream = MixKey(0, request.arguments.loss);
  for (const onnx::Node& node : expression.graph.nodes) {
    if (IsOwn(node, "Detach")) known[node.outputs[0]] = Detach(lower(node.inputs)[0]);
    if (!IsOwn(node, "Model")) continue;
    const onnx::Attribute* part = node.FindAttribute("part");
    const lowering::Bindings inputs = part != nullptr ? draft.Inputs(PrefixOfPart(part->s))
                                                      : Completed(draft, StringsOf(node, "inputs"), lower(node.inputs));
    if (!batch_size) batch_size = draft.BatchSize(inputs);
    const Names wanted = StringsOf(node, "outputs");
    const std::vector<Value> outputs =
        IsReference(node) ? draft.ApplyReference(inputs, wanted) : draft.Apply(inputs, wanted, ++stream);
    for (size_t i = 0; i < outputs.size(); ++i) known[node.outputs[i]] = outputs[i];
  }

  const std::string& name = expression.graph.outputs[0].name;
  const Value loss = lower({name})[0];
  const onnx::Node* last = onnx::GraphIndex(expression.graph).Producer(name);
  const std::string result =
      Text("The result of the loss expression, from \"", last != nullptr ? last->name : name, "\",");
  if (!loss.is_float() || loss.size() != 1) {
    Fail(ErrorCode::kInvalidArgument, result, " is ", NameOf(loss.type()), " ", loss.shape(),
         ", but must be one float. End it with mean().");
  }
  return AddMeanOfBatch(draft, request, loss, batch_size.value_or(1));
}

}  // namespace ontrain::training
