#include "lowering/custom_ops.h"

#include <deque>
#include <exception>
#include <new>
#include <span>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "graph/custom.h"
#include "lowering/call.h"
#include "lowering/registry.h"
#include "onnx/graph_tools.h"

namespace ontrain {
namespace {

std::string FullName(const CustomOp& op) { return Text(op.domain, op.domain.empty() ? "" : "::", op.name); }

// An attribute's values, in the forms that OntrainAttribute points to.
class AttributeStore {
 public:
  AttributeStore(std::string name, const onnx::Attribute& attribute) : name_(std::move(name)) {
    using enum onnx::AttributeType;
    const onnx::AttributeType type = attribute.type;
    view_ = {.name = name_.c_str(), .is_list = type == kFloats || type == kInts || type == kStrings ? 1 : 0};
    if (type == kFloat || type == kInt) {
      SetNumbers({type == kFloat ? double{attribute.f} : static_cast<double>(attribute.i)});
    } else if (type == kFloats) {
      SetNumbers({attribute.floats.begin(), attribute.floats.end()});
    } else if (type == kInts) {
      SetNumbers({attribute.ints.begin(), attribute.ints.end()});
    } else if (type == kString || type == kStrings) {
      SetStrings(type == kString ? std::vector{attribute.s} : attribute.strings);
    } else if (type == kTensor) {
      SetTensor(attribute.tensors.at(0).Values());
    } else {
      Fail(ErrorCode::kUnsupported, "A custom operator's attributes must be numbers, strings, lists of them or ",
           "tensors, and \"", name_, "\" is none of these.");
    }
  }
  AttributeStore(const AttributeStore&) = delete;
  AttributeStore& operator=(const AttributeStore&) = delete;

  [[nodiscard]] const OntrainAttribute& view() const { return view_; }

 private:
  // Lists get a last element that is not counted, so that an empty one has an address too.
  void SetNumbers(std::vector<double> numbers) {
    numbers_ = std::move(numbers);
    view_.count = static_cast<int32_t>(numbers_.size());
    numbers_.push_back(0);
    view_.numbers = numbers_.data();
  }

  void SetStrings(std::vector<std::string> strings) {
    strings_ = std::move(strings);
    view_.count = static_cast<int32_t>(strings_.size());
    for (const std::string& text : strings_) pointers_.push_back(text.c_str());
    pointers_.push_back(nullptr);
    view_.strings = pointers_.data();
  }

  void SetTensor(const Tensor& values) {
    values_ = values;
    tensor_ = DescribeTensor(values.type(), values.shape());
    tensor_.data = values.data<std::byte>();
    view_.count = 1;
    view_.tensor = &tensor_;
  }

  std::string name_;
  std::vector<double> numbers_;
  std::vector<std::string> strings_;
  std::vector<const char*> pointers_;
  Tensor values_;
  OntrainTensor tensor_ = {};
  OntrainAttribute view_ = {};
};

class NodeFunction final : public CustomFunction {
 public:
  NodeFunction(const CustomOp& op, const lowering::Call& call) : op_(op) {
    for (const onnx::Attribute& listed : call.node().attributes) {
      // Inside a function, the value may be the caller's, or left out.
      const onnx::Attribute* value = call.Find(listed.name);
      if (value != nullptr) attributes_.push_back(stores_.emplace_back(listed.name, *value).view());
    }
  }

  [[nodiscard]] bool has_backward() const override { return op_.backward != nullptr; }
  void Outputs(OntrainCall& call) const override { Invoke(op_.outputs, "outputs", call); }
  void Forward(OntrainCall& call) const override { Invoke(op_.forward, "forward", call); }
  void Backward(OntrainCall& call) const override { Invoke(op_.backward, "backward", call); }

 private:
  void Invoke(const CustomOp::Function& function, const char* phase, OntrainCall& call) const {
    call.attribute_count = static_cast<int32_t>(attributes_.size());
    call.attributes = attributes_.data();
    try {
      function(call);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      Fail(ErrorCode::kCustomOp, "The custom operator ", FullName(op_), " failed in `", phase, "`: ", error.what());
    }
  }

  const CustomOp& op_;
  std::deque<AttributeStore> stores_;
  std::vector<OntrainAttribute> attributes_;
};

void LowerCustom(lowering::Call& call) {
  const auto& op = *static_cast<const CustomOp*>(call.row().state);
  std::vector<Value> inputs;
  inputs.reserve(call.operands().size());
  for (size_t i = 0; i < call.operands().size(); ++i) inputs.push_back(call.Optional(i));
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  const std::vector<Value> outputs = Custom(call.graph(), std::make_shared<NodeFunction>(op, call), std::move(inputs));
  for (size_t i = 0; i < call.output_count(); ++i) {
    if (i < outputs.size()) {
      call.Set(i, outputs[i]);
    } else if (call.Wants(i)) {
      Fail(ErrorCode::kCustomOp, "The node has ", call.output_count(),
           " outputs, but `outputs` of the custom operator ", FullName(op), " gave ", outputs.size(), ".");
    }
  }
}

CustomOp::Function Throwing(OntrainFunction function) {
  if (function == nullptr) return nullptr;
  return [function](OntrainCall& call) {
    if (const char* message = function(&call)) throw std::runtime_error(message);
  };
}

}  // namespace

std::vector<CustomOp> CustomOpsOf(const OntrainLibrary* library, const std::string& library_name) {
  if (library == nullptr) Fail(ErrorCode::kCustomOp, "RegisterCustomOps of ", library_name, " gave null.");
  if (library->version != ONTRAIN_CUSTOM_OP_VERSION) {
    Fail(ErrorCode::kCustomOp, library_name, " was built for version ", library->version,
         " of ontrain_custom_op.h, not ", ONTRAIN_CUSTOM_OP_VERSION, ". Compile it again.");
  }
  std::vector<CustomOp> ops;
  for (const OntrainOp& op : std::span(library->ops, library->op_count)) {
    ops.push_back({op.domain == nullptr ? "" : op.domain, op.name == nullptr ? "" : op.name, Throwing(op.outputs),
                   Throwing(op.forward), Throwing(op.backward)});
  }
  return ops;
}

std::shared_ptr<const lowering::Registry> lowering::RegistryWith(std::vector<CustomOp> ops) {
  if (ops.empty()) return {std::shared_ptr<void>(), &Registry::Standard()};
  struct Extended {
    std::vector<CustomOp> ops;
    Registry registry;
  };
  const auto extended = std::make_shared<Extended>(Extended{std::move(ops), {}});
  Registry& registry = extended->registry;
  for (CustomOp& op : extended->ops) {
    if (op.domain == "ai.onnx") op.domain.clear();
    if (op.name.empty() || !op.outputs || !op.forward) {
      Fail(ErrorCode::kCustomOp, "The custom operator \"", FullName(op), "\" needs a name, `outputs` and `forward`.");
    }
    if (registry.Find(op.domain, op.name, 0) != nullptr) {
      Fail(ErrorCode::kCustomOp, "The custom operator ", FullName(op), " is registered twice. Remove one of them.");
    }
    registry.Add({op.name, 0, "g*", "*", LowerCustom, op.domain, &op});
  }
  // The user's come first, so that a program keeps its meaning when an operator of that name is later built in.
  for (const Operator* row : Registry::Standard().All()) {
    const Operator* taken = registry.Find(row->domain, row->name, 0);
    if (taken == nullptr || taken->lower != LowerCustom) registry.Add(*row);
  }
  return {extended, &registry};
}

std::string lowering::CustomOpIn(const onnx::Model& model, const Registry& registry) {
  std::vector<const std::vector<onnx::Node>*> bodies = {&model.graph.nodes};
  for (const onnx::Function& function : model.functions) bodies.push_back(&function.nodes);
  for (size_t i = 0; i < bodies.size(); ++i) {
    for (const onnx::Node& node : *bodies[i]) {
      const Operator* row = registry.Find(node.domain, node.op_type, 0);
      if (row != nullptr && row->lower == LowerCustom) return FullName(*static_cast<const CustomOp*>(row->state));
      for (const onnx::Attribute& attribute : node.attributes) {
        for (const onnx::Graph& graph : attribute.graphs) bodies.push_back(&graph.nodes);
      }
    }
  }
  return "";
}

}  // namespace ontrain
