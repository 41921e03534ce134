#include "bindings/inspect.h"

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

}  // namespace

val FromReport(const ModelReport& report) {
  return Object({{"inputs", Array(report.inputs, FromValueInfo)},
                 {"outputs", Array(report.outputs, FromValueInfo)},
                 {"parameters", FromParameters(report.parameters)},
                 {"loraTargets", FromNames(report.lora_targets)},
                 {"unsupported", Array(report.unsupported, FromUnsupported)},
                 {"warnings", FromNames(report.warnings)}});
}

}  // namespace ontrain::bindings
