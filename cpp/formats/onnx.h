#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "formats/stored_tensor.h"

// An ONNX model as plain, editable values. Copies share tensor data. Each `other_fields` holds what we do not
// interpret (documentation, annotations, fields of later versions) as it was encoded, and is written back.
namespace ontrain::onnx {

struct Graph;

struct Metadata {
  std::string key;
  std::string value;
};

// The reader spells the default domain "", also where the file says "ai.onnx".
struct Opset {
  std::string domain;
  int64_t version = 0;
};

enum class AttributeType : uint8_t {
  kUndefined = 0,
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
  kTensors = 9,
  kGraphs = 10,
  kSparseTensor = 11,
  kSparseTensors = 12,
  kTypeProto = 13,
  kTypeProtos = 14,
};

struct Attribute {
  static Attribute Float(std::string name, float value);
  static Attribute Int(std::string name, int64_t value);
  static Attribute Ints(std::string name, std::vector<int64_t> values);
  static Attribute String(std::string name, std::string value);

  std::string name;
  AttributeType type = AttributeType::kUndefined;
  // Inside a function: the caller's attribute that gives this one its value.
  std::string ref_attr_name;
  float f = 0;
  int64_t i = 0;
  std::string s;
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
  // Exactly one for kTensor and kGraph, unless `ref_attr_name` is set. A Constant's `sparse_value` is read as a dense
  // `value`.
  std::vector<StoredTensor> tensors;
  std::vector<Graph> graphs;
  std::string other_fields;
};

struct Node {
  // Null if there is none.
  [[nodiscard]] const Attribute* FindAttribute(std::string_view attribute_name) const;

  std::string op_type;
  // An omitted optional input or output is "".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string name;
  std::vector<Attribute> attributes;
  std::string domain;
  std::string overload;
  // PyTorch's dynamo exporter keeps module paths here, under "namespace" and "pkg.torch.onnx.name_scopes".
  std::vector<Metadata> metadata;
  std::string other_fields;
};

struct Dimension {
  // Negative if symbolic or unknown.
  int64_t size = -1;
  std::string symbol;
  std::string other_fields;
};

struct ValueInfo {
  std::string name;
  // kUndefined for a value that is not a tensor, or has no declared type.
  StoredType type = StoredType::kUndefined;
  // None if even the rank is unknown.
  std::optional<std::vector<Dimension>> dims;
  // The rest of the TypeProto: all of it for a sequence, a map or an optional.
  std::string other_type_fields;
  std::string other_fields;
};

struct Graph {
  [[nodiscard]] const StoredTensor* FindInitializer(std::string_view initializer_name) const;

  std::string name;
  // In the file's order, which the reader does not check.
  std::vector<Node> nodes;
  // Sparse ones are made dense.
  std::vector<StoredTensor> initializers;
  // May list initializers too.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_info;
  std::string other_fields;
};

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // Attributes without a default, and those with one.
  std::vector<std::string> attribute_names;
  std::vector<Attribute> attribute_defaults;
  std::vector<Node> nodes;
  std::vector<Opset> opsets;
  std::string other_fields;
};

struct Model {
  // The version that the model imports of `domain`, if any.
  [[nodiscard]] std::optional<int64_t> OpsetVersion(std::string_view domain = "") const;

  int64_t ir_version = 0;
  std::string producer_name;
  std::vector<Opset> opsets;
  Graph graph;
  std::vector<Function> functions;
  std::vector<Metadata> metadata;
  std::string other_fields;
};

const std::string* FindMetadata(const std::vector<Metadata>& metadata, std::string_view key);

// Visits every initializer and tensor attribute, those of subgraphs and functions included.
void ForEachTensor(Model& model, FunctionRef<void(StoredTensor&)> visit);
void WidenHalves(Model& model);

}  // namespace ontrain::onnx
