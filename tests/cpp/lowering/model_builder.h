#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "formats/onnx.h"

namespace ontrain::lowering {

using Name = std::string;
using NameList = std::vector<std::string>;

// An attribute, written as {name, value}.
struct Setting {
  template <std::integral T>
  Setting(const char* name, T value) : attribute(onnx::Attribute::Int(name, static_cast<int64_t>(value))) {}
  Setting(const char* name, double value) : attribute(onnx::Attribute::Float(name, static_cast<float>(value))) {}
  Setting(const char* name, const char* value) : attribute(onnx::Attribute::String(name, value)) {}
  Setting(const char* name, Shape values) : attribute(onnx::Attribute::Ints(name, std::move(values))) {}
  Setting(const char* name, std::vector<float> values);
  Setting(const char* name, NameList values);
  Setting(const char* name, onnx::Graph graph);

  onnx::Attribute attribute;
};
using Settings = std::vector<Setting>;

// Builds a model from seeded random choices. Each function that adds a value gives its name.
class ModelBuilder {
 public:
  explicit ModelBuilder(uint64_t seed = 0);

  // Choices. Ranges of integers include both ends.
  int64_t Draw(int64_t low, int64_t high);
  double Real(double low, double high);
  bool Coin() { return Draw(0, 1) == 1; }
  const char* OneOf(std::initializer_list<const char*> words) { return words.begin()[Draw(0, std::ssize(words) - 1)]; }
  Shape DrawList(int64_t count, int64_t low, int64_t high);
  Shape DrawShape(int least_rank = 0, int most_rank = 4) { return DrawList(Draw(least_rank, most_rank), 1, 4); }
  // A shape that broadcasts to this one.
  Shape DrawBroadcast(const Shape& shape);
  Shape DrawPermutation(int64_t count);
  // Counted from either end.
  int64_t DrawAxis(const Shape& shape) { return Draw(-std::ssize(shape), std::ssize(shape) - 1); }

  // A float input. Half of them arrive through a Transpose, in another order in memory.
  Name Data(const Shape& shape, double low = -1, double high = 1);
  Name MaybeData(const Shape& shape) { return Coin() ? Data(shape) : ""; }
  Name Input(Tensor values);
  Name Constant(Tensor values);
  Name Stored(StoredTensor tensor);
  Name Float(double value) { return Constant(Tensor::FromFloats({}, {static_cast<float>(value)})); }
  Name Int(int64_t value, DataType type = DataType::kInt64) { return Constant(Tensor::FromInts({}, {value}, type)); }
  Name Ints(const Shape& values) { return Constant(Tensor::FromInts({std::ssize(values)}, values)); }
  Name Floats(const std::vector<float>& values) { return Constant(Tensor::FromFloats({std::ssize(values)}, values)); }
  Tensor RandomFloats(const Shape& shape, double low = -1, double high = 1);
  Name RandomInts(const Shape& shape, int64_t low, int64_t high, DataType type = DataType::kInt64);

  // An operator such as "com.microsoft.Gelu" is in the domain before its last dot.
  NameList Node(const std::string& op, NameList inputs, const Settings& settings, int outputs);
  Name Op(const std::string& op, NameList inputs, const Settings& settings = {}) {
    return Node(op, std::move(inputs), settings, 1)[0];
  }
  // The nodes that `build` adds, from the names of the subgraph's inputs to those of its outputs.
  onnx::Graph Subgraph(int inputs, const std::function<NameList(const NameList&)>& build);
  void SetOpset(int64_t version) { model.opsets[0].version = version; }
  void SetOutputs(const NameList& names);

  onnx::Model model;
  std::vector<std::pair<Name, Tensor>> feeds;

 private:
  Name NewName() { return "v" + std::to_string(names_++); }

  uint64_t key_;
  uint64_t draws_ = 0;
  int names_ = 0;
};

}  // namespace ontrain::lowering
