#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/names.h"
#include "base/tensor.h"

// What the public classes take and give.
namespace ontrain {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Bound by name. Any integer type is accepted for an integer input, and any type for a target. For a loss that applies
// the model to several parts, a name begins with its part's: "anchor.input_ids".
using Feeds = std::vector<NamedTensor>;

struct ParameterInfo {
  std::string name;
  // The path of the layer that reads it, such as "encoder.layer.0.output.dense"; empty if the file does not tell.
  std::string module;
  Shape dims;
  bool trainable = false;
};

// For one step alone.
struct StepOptions {
  // Multiplies the learning rate.
  double rate_scale = 1;
  // In place of the optimizer's.
  std::optional<double> proximal{};
};

struct StepResult {
  double loss = 0;
  std::vector<NamedTensor> outputs;
};

// One loss over some batches. Sums and counts add up across batches.
struct LossSum {
  double sum = 0;
  // The counted targets, or their class weights.
  double count = 0;
  double weight = 1;
  // The loss is weight * (mean ? sum / count : sum), and zero if nothing was counted.
  bool mean = true;
};

struct EvaluationSums {
  std::vector<LossSum> losses;
  // Of the first loss that has classes, binary targets, a ranking or a preference, if there is one.
  bool has_accuracy = false;
  int64_t correct = 0;
  int64_t counted = 0;
  // For ComputeMetrics.
  Feeds observations{};
};

struct ClassScore {
  std::string label;
  // A probability.
  double score = 0;
};

// For each example, its classes, best first.
using Classification = std::vector<std::vector<ClassScore>>;

struct MemoryEstimate {
  int64_t total_bytes = 0;
  // Every tensor of the model, frozen or not.
  int64_t parameter_bytes = 0;
  // Gradients and moments.
  int64_t optimizer_bytes = 0;
  int64_t activation_bytes = 0;
};

// What a run must share with a saved one in order to continue it. Each is equal exactly when the things are.
struct Fingerprints {
  // The graph and weights of the file, with the head and LoRA settings.
  std::string model;
  // Readable, such as "adamw learningRate=0.001 ...".
  std::string optimizer;
  std::string trainable;
  // Readable.
  std::string loss;
  // Runs that ontrain 0.1.0 saved lack the rest.
  // As `model`, but of the graph that trains. The two differ for ONNX Runtime's artifacts, which have two graphs.
  std::string training_graph{};
  // Readable.
  std::string batch_norm{};
  std::string dropout{};
};

}  // namespace ontrain
