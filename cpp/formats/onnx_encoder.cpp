#include <protozero/pbf_writer.hpp>
#include <utility>

#include "formats/bytes.h"
#include "formats/file_kind.h"
#include "formats/onnx_fields.h"
#include "formats/onnx_io.h"
#include "formats/payload.h"

// Recursion here follows subgraphs only, whose nesting the reader has bounded.
// NOLINTBEGIN(misc-no-recursion)
namespace ontrain::onnx {
namespace {

// Builds a message whose tensors stay where they are.
class Message {
 public:
  void Int(uint32_t number, int64_t value) { protozero::pbf_writer(pending_).add_int64(number, value); }
  void Float(uint32_t number, float value) { protozero::pbf_writer(pending_).add_float(number, value); }
  void String(uint32_t number, const std::string& value) { protozero::pbf_writer(pending_).add_string(number, value); }

  void StringUnlessEmpty(uint32_t number, const std::string& value) {
    if (!value.empty()) String(number, value);
  }

  void Strings(uint32_t number, const std::vector<std::string>& values) {
    for (const std::string& value : values) String(number, value);
  }

  void Nested(uint32_t number, Encoder content) {
    protozero::add_varint_to_buffer(&pending_,
                                    protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&pending_, static_cast<uint64_t>(content.size()));
    encoder_.Append(std::exchange(pending_, {}));
    encoder_.Append(std::move(content));
  }

  Encoder Finish(const std::string& other_fields = {}) {
    encoder_.Append(pending_ + other_fields);
    return std::move(encoder_);
  }

 private:
  Encoder encoder_;
  std::string pending_;
};

Encoder Encode(const Graph& graph);

Encoder Encode(const Opset& opset) {
  Message message;
  message.String(OpsetField::kDomain, opset.domain);
  message.Int(OpsetField::kVersion, opset.version);
  return message.Finish();
}

Encoder Encode(const Metadata& metadata) {
  Message message;
  message.String(MetadataField::kKey, metadata.key);
  message.String(MetadataField::kValue, metadata.value);
  return message.Finish();
}

Encoder Encode(const StoredTensor& tensor) {
  Message message;
  for (const int64_t dim : tensor.dims) message.Int(TensorField::kDims, dim);
  message.Int(TensorField::kType, static_cast<int64_t>(tensor.type));
  message.StringUnlessEmpty(TensorField::kName, tensor.name);
  if (tensor.external && tensor.data.has_data()) {
    for (const Metadata& entry : {Metadata{"location", tensor.external->location},
                                  {"offset", Text(tensor.external->offset)},
                                  {"length", Text(PayloadBytes(tensor))}}) {
      message.Nested(TensorField::kExternalData, Encode(entry));
    }
    message.Int(TensorField::kDataLocation, 1);
  } else if (BitsOf(tensor.type) > 0) {
    Encoder payload;
    if (const std::optional<double> exact = tensor.ExactNumber()) {
      payload.Append(BytesOf(*exact));
    } else {
      payload.Append(tensor);
    }
    message.Nested(TensorField::kRawData, std::move(payload));
  }
  return message.Finish(tensor.other_fields);
}

Encoder Encode(const std::vector<Dimension>& dims) {
  Message shape;
  for (const Dimension& dim : dims) {
    Message message;
    if (dim.size >= 0) {
      message.Int(DimensionField::kSize, dim.size);
    } else {
      message.StringUnlessEmpty(DimensionField::kSymbol, dim.symbol);
    }
    shape.Nested(ShapeField::kDimension, message.Finish(dim.other_fields));
  }
  return shape.Finish();
}

Encoder Encode(const ValueInfo& info) {
  Message type;
  if (info.type != StoredType::kUndefined || info.dims) {
    Message tensor_type;
    tensor_type.Int(TensorTypeField::kElementType, static_cast<int64_t>(info.type));
    if (info.dims) tensor_type.Nested(TensorTypeField::kShape, Encode(*info.dims));
    type.Nested(TypeField::kTensor, tensor_type.Finish());
  }
  Message message;
  message.String(ValueInfoField::kName, info.name);
  if (Encoder encoded = type.Finish(info.other_type_fields); encoded.size() > 0) {
    message.Nested(ValueInfoField::kType, std::move(encoded));
  }
  return message.Finish(info.other_fields);
}

Encoder Encode(const Attribute& attribute) {
  const auto holds = [&](AttributeType type) { return attribute.type == type && attribute.ref_attr_name.empty(); };
  Message message;
  message.String(AttributeField::kName, attribute.name);
  if (holds(AttributeType::kFloat)) message.Float(AttributeField::kFloat, attribute.f);
  if (holds(AttributeType::kInt)) message.Int(AttributeField::kInt, attribute.i);
  if (holds(AttributeType::kString)) message.String(AttributeField::kString, attribute.s);
  for (const float value : attribute.floats) message.Float(AttributeField::kFloats, value);
  for (const int64_t value : attribute.ints) message.Int(AttributeField::kInts, value);
  message.Strings(AttributeField::kStrings, attribute.strings);
  for (const StoredTensor& tensor : attribute.tensors) {
    message.Nested(holds(AttributeType::kTensor) ? AttributeField::kTensor : AttributeField::kTensors, Encode(tensor));
  }
  for (const Graph& graph : attribute.graphs) {
    message.Nested(holds(AttributeType::kGraph) ? AttributeField::kGraph : AttributeField::kGraphs, Encode(graph));
  }
  message.Int(AttributeField::kType, static_cast<int64_t>(attribute.type));
  message.StringUnlessEmpty(AttributeField::kReference, attribute.ref_attr_name);
  return message.Finish(attribute.other_fields);
}

Encoder Encode(const Node& node) {
  Message message;
  message.Strings(NodeField::kInput, node.inputs);
  message.Strings(NodeField::kOutput, node.outputs);
  message.StringUnlessEmpty(NodeField::kName, node.name);
  message.String(NodeField::kOpType, node.op_type);
  for (const Attribute& attribute : node.attributes) message.Nested(NodeField::kAttribute, Encode(attribute));
  message.StringUnlessEmpty(NodeField::kDomain, node.domain);
  message.StringUnlessEmpty(NodeField::kOverload, node.overload);
  for (const Metadata& entry : node.metadata) message.Nested(NodeField::kMetadata, Encode(entry));
  return message.Finish(node.other_fields);
}

Encoder Encode(const Graph& graph) {
  Message message;
  for (const Node& node : graph.nodes) message.Nested(GraphField::kNode, Encode(node));
  message.StringUnlessEmpty(GraphField::kName, graph.name);
  for (const StoredTensor& tensor : graph.initializers) message.Nested(GraphField::kInitializer, Encode(tensor));
  for (const ValueInfo& info : graph.inputs) message.Nested(GraphField::kInput, Encode(info));
  for (const ValueInfo& info : graph.outputs) message.Nested(GraphField::kOutput, Encode(info));
  for (const ValueInfo& info : graph.value_info) message.Nested(GraphField::kValueInfo, Encode(info));
  return message.Finish(graph.other_fields);
}

Encoder Encode(const Function& function) {
  Message message;
  message.String(FunctionField::kName, function.name);
  message.Strings(FunctionField::kInput, function.inputs);
  message.Strings(FunctionField::kOutput, function.outputs);
  message.Strings(FunctionField::kAttributeName, function.attribute_names);
  for (const Node& node : function.nodes) message.Nested(FunctionField::kNode, Encode(node));
  for (const Opset& opset : function.opsets) message.Nested(FunctionField::kOpset, Encode(opset));
  message.String(FunctionField::kDomain, function.domain);
  for (const Attribute& attribute : function.attribute_defaults) {
    message.Nested(FunctionField::kAttributeDefault, Encode(attribute));
  }
  message.StringUnlessEmpty(FunctionField::kOverload, function.overload);
  return message.Finish(function.other_fields);
}

Encoder Encode(const Model& model) {
  Message message;
  message.Int(ModelField::kIrVersion, model.ir_version);
  message.StringUnlessEmpty(ModelField::kProducerName, model.producer_name);
  message.Nested(ModelField::kGraph, Encode(model.graph));
  for (const Opset& opset : model.opsets) message.Nested(ModelField::kOpset, Encode(opset));
  for (const Metadata& entry : model.metadata) message.Nested(ModelField::kMetadata, Encode(entry));
  for (const Function& function : model.functions) message.Nested(ModelField::kFunction, Encode(function));
  return message.Finish(model.other_fields);
}

}  // namespace

Encoder EncodeModel(const Model& model) {
  Encoder encoder = Encode(model);
  CheckFileSize(encoder.size(), "The model", limits::kFileBytes, " Use exportModelFiles, which writes external data.");
  return encoder;
}

std::vector<NamedEncoder> EncodeModelFiles(Model model, const std::string& name, int64_t most_bytes) {
  // Runtimes read shapes and other small tensors before they open external data.
  constexpr int64_t kLeastBytes = 1024;
  constexpr int64_t kAlignment = 64;
  std::vector<NamedEncoder> files = {{name, Encode(model)}};
  if (files[0].encoder.size() <= most_bytes) return files;
  ForEachTensor(model, [&](StoredTensor& tensor) {
    const int64_t bytes = PayloadBytes(tensor);
    if (bytes < kLeastBytes) return;
    if (files.size() == 1 || RoundUp(files.back().encoder.size(), kAlignment) + bytes > most_bytes) {
      files.push_back({files.size() == 1 ? name + "_data" : Text(name, "_data_", files.size() - 1), {}});
    }
    auto& [location, data] = files.back();
    const int64_t offset = RoundUp(data.size(), kAlignment);
    data.Append(std::string(static_cast<size_t>(offset - data.size()), '\0'));
    data.Append(tensor);
    tensor.external = {location, offset};
  });
  files[0].encoder = Encode(model);
  CheckFileSize(files[0].encoder.size(), "The model without its external data");
  return files;
}

}  // namespace ontrain::onnx
// NOLINTEND(misc-no-recursion)
