#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"
#include "graph/plan.h"
#include "graph/primitives.h"

namespace ontrain {

class Graph;
struct Node;

// A handle to one result of a node, with a concrete shape. It may be null, for an operand that is left out.
class Value {
 public:
  struct Data {
    Graph* graph = nullptr;
    Node* node = nullptr;
    int id = 0;
    DataType type = DataType::kFloat32;
    Shape shape;
    // Where the elements are: a view points into the contiguous value `base`, and any other value is its own base.
    Data* base = nullptr;
    int64_t offset = 0;
    Shape strides;
  };

  Value() = default;
  explicit Value(Data* data) : data_(data) {}

  explicit operator bool() const { return data_ != nullptr; }
  // Identity. Equal(a, b) compares elements.
  bool operator==(const Value&) const = default;

  [[nodiscard]] Graph& graph() const { return *data_->graph; }
  [[nodiscard]] Node& node() const { return *data_->node; }
  // Dense from zero, in order of creation.
  [[nodiscard]] int id() const { return data_->id; }
  [[nodiscard]] DataType type() const { return data_->type; }
  [[nodiscard]] bool is_float() const { return data_->type == DataType::kFloat32; }
  [[nodiscard]] const Shape& shape() const { return data_->shape; }
  [[nodiscard]] int rank() const { return static_cast<int>(data_->shape.size()); }
  // Counts a negative axis from the end, and fails when there is no such axis.
  [[nodiscard]] int64_t dim(int64_t axis) const { return data_->shape[NormalizeAxis(axis, rank())]; }
  [[nodiscard]] int64_t size() const { return Product(data_->shape, 0, rank()); }

  [[nodiscard]] Value base() const { return Value(data_->base); }
  [[nodiscard]] int64_t offset() const { return data_->offset; }
  [[nodiscard]] const Shape& strides() const { return data_->strides; }
  [[nodiscard]] bool contiguous() const { return IsContiguous(data_->shape, data_->strides); }
  // This value, with its base in `buffer`.
  [[nodiscard]] View ViewIn(int buffer) const { return {buffer, type(), offset(), shape(), strides()}; }

 private:
  Data* data_ = nullptr;
};

struct Node {
  Op op = Op::kInput;
  Attributes attributes;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  // Position in Graph::nodes, after all its inputs.
  int id = 0;
  // Index into Graph::origins.
  int origin = 0;
  // Depends on no input.
  bool constant = false;

  template <typename T>
  [[nodiscard]] const T& As() const {
    return std::get<T>(attributes);
  }
  [[nodiscard]] bool is_leaf() const { return TraitsOf(op).kind == PrimitiveTraits::kLeaf; }
  // A leaf, or one that is widened.
  [[nodiscard]] bool is_stored() const { return is_leaf() || op == Op::kWiden; }
  [[nodiscard]] bool is_view() const { return TraitsOf(op).kind == PrimitiveTraits::kView; }
};

struct TensorType {
  DataType type = DataType::kFloat32;
  Shape shape;
};

// Runs one instruction on buffers[view.buffer], in the host's memory: see backend/host.h.
using Evaluator = void (*)(const Instruction& instruction, std::span<std::byte* const> buffers);

// Primitives on concrete shapes, in an order in which they can run. The functions of graph/ops.h add to it.
class Graph {
 public:
  explicit Graph(Evaluator evaluator);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // A tensor that each run supplies in `slot`, such as a parameter. Its values are never read while compiling.
  Value Input(int slot, DataType type, Shape shape);
  // As Input, but Evaluate may read `current`, if it has data and is small. The plan then holds only for those values.
  Value Feed(int slot, const Tensor& current);
  // Shares the tensor's data.
  Value Constant(Tensor tensor);
  // Constants of rank 0.
  Value Float(float value);
  Value Scalar(DataType type, double value);
  Value Int(int64_t value);
  // An int64 constant of rank 1.
  Value Ints(const std::vector<int64_t>& values);

  // Computes a value now, for a shape or a branch. Fails with kUnsupported unless CanEvaluate.
  Tensor Evaluate(Value value);
  // Whether the value depends on nothing but constants and small feeds.
  [[nodiscard]] bool CanEvaluate(Value value) const;
  // The slots of the feeds that Evaluate has read.
  [[nodiscard]] const std::vector<int>& consulted_slots() const { return consulted_slots_; }

  // Says where the nodes that are added next come from.
  void BeginOrigin(std::string description);
  void ResumeOrigin(int origin) { origin_ = origin; }
  [[nodiscard]] const std::vector<std::string>& origins() const { return origins_; }

  // For the shape rules, which check the operands. An equal node that is already there is returned instead.
  Node& Add(Op op, Attributes attributes, std::vector<Value> inputs, std::vector<TensorType> outputs);
  Value AddView(Op op, Attributes attributes, Value input, Shape shape, Shape strides, int64_t offset);

  [[nodiscard]] Evaluator evaluator() const { return evaluator_; }
  [[nodiscard]] std::deque<Node>& nodes() { return nodes_; }
  [[nodiscard]] int node_count() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] int value_count() const { return static_cast<int>(values_.size()); }

  // See graph/open_length.h.
  struct {
    Value past;
    int64_t slots = 0;
  } open_length;

 private:
  // Fills known_ for the outputs of a node whose inputs are known.
  void Compute(const Node& node);
  // Gives the placeholders in `outputs` their data.
  void Run(Op op, const Attributes& attributes, std::span<const Value> inputs, std::span<Tensor> outputs);

  Evaluator evaluator_;
  std::deque<Node> nodes_;
  std::deque<Value::Data> values_;
  std::unordered_multimap<uint64_t, Node*> nodes_by_hash_;
  std::vector<std::string> origins_;
  int origin_ = 0;

  // By node: whether it can be evaluated. By value: the small feeds, and what has been evaluated.
  std::vector<bool> evaluable_;
  std::unordered_map<int, Tensor> feeds_;
  std::unordered_map<int, Tensor> known_;
  std::vector<int> consulted_slots_;
  int64_t folded_elements_ = 0;
};

}  // namespace ontrain
