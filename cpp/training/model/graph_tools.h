#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "formats/onnx.h"
#include "training/values.h"

// Looking into an ONNX graph and editing it, subgraphs included, without shapes.
namespace ontrain::training {

using NameSet = std::unordered_set<std::string>;
using Renames = std::unordered_map<std::string, std::string>;

// Whether `word` is one of `words`, which are separated by spaces.
bool IsOneOf(std::string_view word, std::string_view words);
// The names in quotes, between commas; only the first few of many.
std::string Quoted(const Names& names);
bool Contains(const Names& names, std::string_view name);

// The graph and all inside it, each before its subgraphs.
std::vector<onnx::Graph*> AllGraphs(onnx::Graph& graph);
std::vector<const onnx::Graph*> AllGraphs(const onnx::Graph& graph);

// The wanted names, and every name that computing them reads.
NameSet NeededNames(const onnx::Graph& graph, const Names& wanted);
// Removes the nodes and initializers that the outputs do not need.
void Prune(onnx::Graph& graph);
void Rename(onnx::Graph& graph, const Renames& renames);
Names NamesOf(const std::vector<onnx::ValueInfo>& values);

// Fails, saying what `role` named it, unless the main graph has a value of this name.
void RequireValue(const onnx::Graph& graph, const std::string& name, std::string_view role);

// A float32 initializer without data.
StoredTensor EmptyInitializer(std::string name, Shape dims);
// Null unless the node is a Constant that holds a tensor.
const StoredTensor* TensorOfConstant(const onnx::Node& node);
int64_t IntAttribute(const onnx::Node& node, std::string_view name, int64_t fallback);
// Empty if the node has no such input.
const std::string& InputOf(const onnx::Node& node, size_t index);

struct NamedConstant {
  const std::string& name;
  StoredTensor& tensor;
  bool in_node = false;
};
// The initializers and the tensors of Constant nodes, of this graph alone.
std::vector<NamedConstant> ConstantsOf(onnx::Graph& graph);

struct Reader {
  const onnx::Node* node = nullptr;
  size_t input = 0;
  // Of the main graph's node that is, or holds, `node`.
  size_t position = 0;
};

// Who makes and who reads each value. It holds only while the graph is not edited.
class GraphIndex {
 public:
  explicit GraphIndex(const onnx::Graph& graph);

  // Both may be null.
  [[nodiscard]] const onnx::Node* Producer(std::string_view name) const { return Find(name).producer; }
  [[nodiscard]] const StoredTensor* Constant(std::string_view name) const { return Find(name).constant; }
  [[nodiscard]] const std::vector<Reader>& Readers(std::string_view name) const { return Find(name).readers; }
  // More than one where several subgraphs use the name.
  [[nodiscard]] int Definitions(std::string_view name) const { return Find(name).definitions; }
  // The nodes that compute with the value, behind any that only rearrange it.
  [[nodiscard]] std::vector<Reader> Consumers(std::string_view name) const;

 private:
  struct Entry {
    const onnx::Node* producer = nullptr;
    const StoredTensor* constant = nullptr;
    std::vector<Reader> readers;
    int definitions = 0;
  };

  [[nodiscard]] const Entry& Find(std::string_view name) const;
  void AddValues(const onnx::Graph& graph);
  void AddNode(const onnx::Node& node, size_t position);

  std::unordered_map<std::string_view, Entry> entries_;
};

// Gives names that a graph does not use yet.
class NameSource {
 public:
  explicit NameSource(const onnx::Graph& graph);

  [[nodiscard]] bool Has(const std::string& name) const { return taken_.contains(name); }
  // `wish`, with a number if need be.
  std::string Take(const std::string& wish);

 private:
  std::unordered_map<std::string, int> taken_;
};

}  // namespace ontrain::training
