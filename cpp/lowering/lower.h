#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "lowering/registry.h"

namespace ontrain::onnx {
struct Model;
struct Node;
}  // namespace ontrain::onnx

namespace ontrain::lowering {

// Feeds and parameters. A name takes the place of whatever the main graph calls so: an input, an initializer or a
// node's output. Any other name takes the place of an initializer or a node's output in a branch or a loop's body.
using Bindings = std::unordered_map<std::string, Value>;

// The defaults give inference.
struct Options {
  const Registry* registry = &Registry::Standard();
  // int64 [2]: seed and pass. With it, Dropout nodes are active, each on a stream named after its output.
  Value dropout_key;
  // The same for the random operators, which are always active. Without it they draw from a fixed key.
  Value random_key;
  // Outside training, a random operator that has a `seed` ignores the key, and so repeats its numbers.
  bool training = false;
  // Gives other masks and numbers to each application of one model in a graph.
  uint64_t dropout_stream = 0;
  // Whether a BatchNormalization node, which reads `scale`, uses the batch's statistics. Without this, none does.
  // A node in training mode whose running statistics are inputs of the model, and so not stored, always does.
  std::function<bool(const onnx::Node& node, Value scale)> uses_batch_statistics;
  // The input that holds each token's position, if there is one.
  std::string positions_input;
  // The past inputs have a slot for each position, the new ones included.
  bool cache_has_room = false;
  // Applied to each node's results, such as Recognize.
  Value (*rewrite)(Value) = nullptr;
};

// What one BatchNormalization measured: running = running * momentum + measured * (1 - momentum).
struct BatchStatistics {
  // The names under which the running tensors are bound, or else the node's names for them.
  std::string running_mean;
  std::string running_variance;
  // [C], without gradients. The variance is the biased one, over `count` values for each channel: at least two.
  Value mean;
  Value variance;
  int64_t count = 0;
  float momentum = 0;
};

struct Lowered {
  // One for each wanted name.
  std::vector<Value> values;
  std::vector<BatchStatistics> batch_statistics;
};

// Adds to `graph` the nodes that the wanted values of the main graph need, and no others. Initializers that are not
// bound become constants. Errors name the node and its inputs' shapes; a needed input that is not bound, like a
// wanted name that does not exist, is kInvalidArgument.
Lowered Lower(Graph& graph, const onnx::Model& model, const Bindings& bindings, std::span<const std::string> wanted,
              const Options& options = {});

}  // namespace ontrain::lowering
