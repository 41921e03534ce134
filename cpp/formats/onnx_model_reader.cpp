#include "formats/onnx_model_reader.h"

#include "base/error.h"
#include "base/limits.h"
#include "formats/bytes.h"
#include "formats/onnx_fields.h"
#include "formats/onnx_tensor_reader.h"

namespace ontrain::onnx {
namespace {

// Where in the model a message is.
struct Scope {
  int64_t* node_count;
  int depth = 0;
};

void Assign(std::string& text, const Field& field) { text = field.Bytes(); }
void Keep(std::string& other_fields, const Field& field) { other_fields += field.encoded(); }

void AssignDomain(std::string& domain, const Field& field) {
  domain = field.Bytes() == "ai.onnx" ? std::string_view() : field.Bytes();
}

Opset ReadOpset(const Field& message) {
  Opset opset;
  ForEachField(message.Bytes(), [&](const Field& field) {
    if (field.number() == OpsetField::kDomain) AssignDomain(opset.domain, field);
    if (field.number() == OpsetField::kVersion) opset.version = field.Int();
  });
  return opset;
}

Dimension ReadDimension(const Field& message) {
  Dimension dimension;
  ForEachField(message.Bytes(), [&](const Field& field) {
    if (field.number() == DimensionField::kSize && field.Int() >= 0) {
      dimension.size = field.Int();
    } else if (field.number() == DimensionField::kSymbol) {
      dimension.symbol = field.Bytes();
    } else {
      Keep(dimension.other_fields, field);
    }
  });
  return dimension;
}

void ReadTensorType(const Field& message, ValueInfo& info) {
  ForEachField(message.Bytes(), [&](const Field& field) {
    if (field.number() == TensorTypeField::kElementType) info.type = static_cast<StoredType>(field.Int());
    if (field.number() != TensorTypeField::kShape) return;
    std::vector<Dimension>& dims = info.dims.emplace();
    ForEachField(field.Bytes(), [&](const Field& dimension) {
      if (dimension.number() == ShapeField::kDimension) dims.push_back(ReadDimension(dimension));
    });
  });
}

ValueInfo ReadValueInfo(const Field& message) {
  ValueInfo info;
  ForEachField(message.Bytes(), [&](const Field& field) {
    if (field.number() == ValueInfoField::kName) {
      info.name = field.Bytes();
    } else if (field.number() == ValueInfoField::kType) {
      ForEachField(field.Bytes(), [&](const Field& kind) {
        kind.number() == TypeField::kTensor ? ReadTensorType(kind, info) : Keep(info.other_type_fields, kind);
      });
    } else {
      Keep(info.other_fields, field);
    }
  });
  return info;
}

std::unique_ptr<MessageReader> GraphReaderFor(Graph& graph, Scope scope);

class AttributeReader final : public MessageReader {
 public:
  AttributeReader(Attribute& attribute, Scope scope) : attribute_(attribute), scope_(scope) {}

  std::unique_ptr<MessageReader> OpenMessage(uint32_t number) override {
    NoteValueField(number);
    switch (number) {
      case AttributeField::kTensor:
      case AttributeField::kTensors:
        return TensorReaderFor(attribute_.tensors.emplace_back());
      case AttributeField::kSparseTensor:
        return SparseTensorReaderFor(attribute_.tensors.emplace_back());
      case AttributeField::kGraph:
      case AttributeField::kGraphs:
        return GraphReaderFor(attribute_.graphs.emplace_back(), {scope_.node_count, scope_.depth + 1});
      default:
        return nullptr;
    }
  }

  void Read(const Field& field) override {
    NoteValueField(field.number());
    switch (field.number()) {
      case AttributeField::kName:
        return Assign(attribute_.name, field);
      case AttributeField::kReference:
        return Assign(attribute_.ref_attr_name, field);
      case AttributeField::kType:
        return ReadType(field.Int());
      case AttributeField::kFloat:
        attribute_.f = field.Float();
        return;
      case AttributeField::kInt:
        attribute_.i = field.Int();
        return;
      case AttributeField::kString:
        return Assign(attribute_.s, field);
      case AttributeField::kFloats:
        return AppendFloats(field.FixedNumbers(sizeof(float)));
      case AttributeField::kInts:
        return field.ForEachInt([&](int64_t value) { attribute_.ints.push_back(value); });
      case AttributeField::kStrings:
        return attribute_.strings.push_back(field.String());
      default:
        return Keep(attribute_.other_fields, field);
    }
  }

  void Close() override {
    if (attribute_.type == AttributeType::kUndefined) attribute_.type = implied_type_;
    if (!attribute_.ref_attr_name.empty()) return;
    if (attribute_.type == AttributeType::kSparseTensor) {
      attribute_.type = AttributeType::kTensor;
      if (attribute_.name == "sparse_value") attribute_.name = "value";
    }
    if ((attribute_.type == AttributeType::kTensor && attribute_.tensors.size() != 1) ||
        (attribute_.type == AttributeType::kGraph && attribute_.graphs.size() != 1)) {
      FailDamaged(Text("the attribute \"", attribute_.name, "\" does not have one value"));
    }
  }

 private:
  // Early exporters wrote no type. The value fields are numbered as the types, plus one.
  void NoteValueField(uint32_t number) {
    if (number >= AttributeField::kFloat && number <= AttributeField::kGraphs) {
      implied_type_ = static_cast<AttributeType>(number - 1);
    }
  }

  void ReadType(int64_t type) {
    if (type < 0 || type > static_cast<int64_t>(AttributeType::kTypeProtos)) {
      FailDamaged(Text("an attribute has the unknown type ", type));
    }
    attribute_.type = static_cast<AttributeType>(type);
  }

  void AppendFloats(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      attribute_.floats.push_back(LoadUnaligned<float>(&bytes[at]));
    }
  }

  Attribute& attribute_;
  Scope scope_;
  AttributeType implied_type_ = AttributeType::kUndefined;
};

class NodeReader final : public MessageReader {
 public:
  NodeReader(Node& node, Scope scope) : node_(node), scope_(scope) {
    if (++*scope.node_count > limits::kModelNodes) {
      Fail(ErrorCode::kUnsupported, "The model is past the limit of ", limits::kModelNodes, " nodes.");
    }
  }

  std::unique_ptr<MessageReader> OpenMessage(uint32_t number) override {
    if (number != NodeField::kAttribute) return nullptr;
    return std::make_unique<AttributeReader>(node_.attributes.emplace_back(), scope_);
  }

  void Read(const Field& field) override {
    switch (field.number()) {
      case NodeField::kInput:
        return node_.inputs.push_back(field.String());
      case NodeField::kOutput:
        return node_.outputs.push_back(field.String());
      case NodeField::kName:
        return Assign(node_.name, field);
      case NodeField::kOpType:
        return Assign(node_.op_type, field);
      case NodeField::kDomain:
        return AssignDomain(node_.domain, field);
      case NodeField::kOverload:
        return Assign(node_.overload, field);
      case NodeField::kMetadata:
        return node_.metadata.push_back(ReadMetadata(field));
      default:
        return Keep(node_.other_fields, field);
    }
  }

 private:
  Node& node_;
  Scope scope_;
};

class GraphReader final : public MessageReader {
 public:
  GraphReader(Graph& graph, Scope scope) : graph_(graph), scope_(scope) {}

  std::unique_ptr<MessageReader> OpenMessage(uint32_t number) override {
    if (number == GraphField::kNode) return std::make_unique<NodeReader>(graph_.nodes.emplace_back(), scope_);
    if (number == GraphField::kInitializer) return TensorReaderFor(graph_.initializers.emplace_back());
    if (number == GraphField::kSparseInitializer) return SparseTensorReaderFor(graph_.initializers.emplace_back());
    return nullptr;
  }

  void Read(const Field& field) override {
    switch (field.number()) {
      case GraphField::kName:
        return Assign(graph_.name, field);
      case GraphField::kInput:
        return graph_.inputs.push_back(ReadValueInfo(field));
      case GraphField::kOutput:
        return graph_.outputs.push_back(ReadValueInfo(field));
      case GraphField::kValueInfo:
        return graph_.value_info.push_back(ReadValueInfo(field));
      default:
        return Keep(graph_.other_fields, field);
    }
  }

 private:
  Graph& graph_;
  Scope scope_;
};

std::unique_ptr<MessageReader> GraphReaderFor(Graph& graph, Scope scope) {
  if (scope.depth > limits::kNesting) {
    Fail(ErrorCode::kUnsupported, "The model's subgraphs are nested past the limit of ", limits::kNesting, " levels.");
  }
  return std::make_unique<GraphReader>(graph, scope);
}

class FunctionReader final : public MessageReader {
 public:
  FunctionReader(Function& function, Scope scope) : function_(function), scope_(scope) {}

  std::unique_ptr<MessageReader> OpenMessage(uint32_t number) override {
    if (number == FunctionField::kNode) return std::make_unique<NodeReader>(function_.nodes.emplace_back(), scope_);
    if (number != FunctionField::kAttributeDefault) return nullptr;
    return std::make_unique<AttributeReader>(function_.attribute_defaults.emplace_back(), scope_);
  }

  void Read(const Field& field) override {
    switch (field.number()) {
      case FunctionField::kName:
        return Assign(function_.name, field);
      case FunctionField::kDomain:
        return AssignDomain(function_.domain, field);
      case FunctionField::kOverload:
        return Assign(function_.overload, field);
      case FunctionField::kInput:
        return function_.inputs.push_back(field.String());
      case FunctionField::kOutput:
        return function_.outputs.push_back(field.String());
      case FunctionField::kAttributeName:
        return function_.attribute_names.push_back(field.String());
      case FunctionField::kOpset:
        return function_.opsets.push_back(ReadOpset(field));
      default:
        return Keep(function_.other_fields, field);
    }
  }

 private:
  Function& function_;
  Scope scope_;
};

class ModelReader final : public MessageReader {
 public:
  explicit ModelReader(Model& model) : model_(model) {}

  std::unique_ptr<MessageReader> OpenMessage(uint32_t number) override {
    const Scope scope = {&node_count_};
    if (number == ModelField::kFunction)
      return std::make_unique<FunctionReader>(model_.functions.emplace_back(), scope);
    if (number != ModelField::kGraph) return nullptr;
    has_graph_ = true;
    return GraphReaderFor(model_.graph, scope);
  }

  void Read(const Field& field) override {
    switch (field.number()) {
      case ModelField::kIrVersion:
        model_.ir_version = field.Int();
        return;
      case ModelField::kProducerName:
        return Assign(model_.producer_name, field);
      case ModelField::kOpset:
        return model_.opsets.push_back(ReadOpset(field));
      case ModelField::kMetadata:
        return model_.metadata.push_back(ReadMetadata(field));
      default:
        return Keep(model_.other_fields, field);
    }
  }

  void Close() override {
    if (has_graph_ && !model_.opsets.empty()) return;
    Fail(ErrorCode::kInvalidModel, "The file is not an ONNX model, or is truncated: it has no ",
         has_graph_ ? "opset" : "graph", ". If the download was cut short, fetch it again.");
  }

 private:
  Model& model_;
  int64_t node_count_ = 0;
  bool has_graph_ = false;
};

}  // namespace

std::unique_ptr<MessageReader> ModelReaderFor(Model& model) { return std::make_unique<ModelReader>(model); }

}  // namespace ontrain::onnx
