#include "bindings/inspect.h"

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "bindings/convert.h"
#include "formats/stored_tensor.h"

namespace ontrain::bindings {
namespace {

val FromDimension(const onnx::Dimension& dimension) {
  if (dimension.size >= 0) return FromInt(dimension.size);
  return val(dimension.symbol.empty() ? std::string("?") : dimension.symbol);
}

// The type is the one to feed, where the core has one for it.
val FromValueInfo(const onnx::ValueInfo& value) {
  const std::optional<DataType> type = CoreTypeOf(value.type);
  return Object({{"name", val(value.name)},
                 {"type", val(type ? std::string(NameOf(*type)) : NameOf(value.type))},
                 {"dims", Array(value.dims.value_or(std::vector<onnx::Dimension>{}), FromDimension)}});
}

val FromUnsupported(const UnsupportedNode& node) {
  return Object({{"op", val(node.op)}, {"node", val(node.node)}, {"reason", val(node.reason)}});
}

// `names` are in the order of the enum.
template <typename Enum>
val FromChoice(Enum choice, std::initializer_list<const char*> names) {
  return val(names.begin()[static_cast<size_t>(choice)]);
}

val FromTensorInfo(const TensorInfo& tensor) {
  return Object({{"name", val(tensor.name)},
                 {"module", val(tensor.module)},
                 {"dims", Array(tensor.dims, FromInt)},
                 {"role", FromChoice(tensor.role, {"weight", "statistic", "constant", "quantized"})},
                 {"reason", val(tensor.reason)}});
}

val FromSessionTensor(const TensorInfo& tensor) {
  val object = FromTensorInfo(tensor);
  object.set("trainable", tensor.trainable);
  return object;
}

val FromInput(const InputInfo& input) {
  return Object(
      {{"name", val(input.name)},
       {"role", FromChoice(input.role, {"plain", "mask", "tokenTypes", "positions", "past", "past", "past", "past"})},
       {"batchAxis", input.batch_axis ? val(*input.batch_axis) : val::null()}});
}

val FromLoss(const LossInfo& loss) {
  val object = Object({{"output", val(loss.output)}});
  if (loss.takes) object.set("takes", FromChoice(*loss.takes, {"logits", "probabilities"}));
  if (loss.couples_examples) object.set("couplesExamples", true);
  return object;
}

val FromHead(const HeadInfo& head) {
  return Object({{"from", val(head.from)},
                 {"pool", FromChoice(head.pool, {"mean", "first", "mean", "last", "none"})},
                 {"features", FromInt(head.features)},
                 {"axis", val(head.axis)}});
}

}  // namespace

val FromDescription(const ModelDescription& description) {
  val object = Object({{"tensors", Array(description.tensors, FromSessionTensor)},
                       {"inputs", Array(description.inputs, FromInput)},
                       {"targets", Array(description.targets, FromInput)},
                       {"losses", Array(description.losses, FromLoss)},
                       {"warnings", FromNames(description.warnings)}});
  if (description.head) object.set("head", FromHead(*description.head));
  if (description.embedding) object.set("embedding", FromHead(*description.embedding));
  if (!description.classes.empty()) object.set("classes", FromNames(description.classes));
  if (!description.backend_reason.empty()) object.set("backendReason", description.backend_reason);
  return object;
}

val FromReport(const ModelReport& report) {
  return Object({{"inputs", Array(report.inputs, FromValueInfo)},
                 {"outputs", Array(report.outputs, FromValueInfo)},
                 {"parameters", FromParameters(report.parameters)},
                 {"tensors", Array(report.tensors, FromTensorInfo)},
                 {"loraTargets", FromNames(report.lora_targets)},
                 {"unsupported", Array(report.unsupported, FromUnsupported)},
                 {"warnings", FromNames(report.warnings)}});
}

}  // namespace ontrain::bindings
