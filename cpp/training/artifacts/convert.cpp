#include "training/artifacts/convert.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "training/artifacts/optimizer_model.h"
#include "training/artifacts/roles.h"
#include "training/model/graph_tools.h"
#include "training/state/training_state.h"

namespace ontrain::training {
namespace {

constexpr std::string_view kBufferSuffix = "_grad.accumulation.buffer";

// None unless every dimension is a number, as a parameter's are.
std::optional<Shape> FixedShapeOf(const onnx::ValueInfo& input) {
  if (!input.dims) return std::nullopt;
  Shape shape;
  for (const onnx::Dimension& dim : *input.dims) {
    if (dim.size < 0) return std::nullopt;
    shape.push_back(dim.size);
  }
  return shape;
}

// Leaves the forward half and the loss. Gives the names of the parameters that had a gradient.
NameSet RemoveBackwardHalf(onnx::Graph& graph) {
  NameSet trained;
  NameSet removed;
  for (const onnx::Node& node : graph.nodes) {
    if (!IsAccumulatorNode(node)) continue;
    const std::string& buffer = InputOf(node, 0);
    if (buffer.ends_with(kBufferSuffix)) trained.insert(buffer.substr(0, buffer.size() - kBufferSuffix.size()));
    removed.insert({buffer, InputOf(node, 2)});
    removed.insert(node.outputs.begin(), node.outputs.end());
  }
  const auto is_removed = [&](const onnx::ValueInfo& value) { return removed.contains(value.name); };
  std::erase_if(graph.inputs, is_removed);
  std::erase_if(graph.outputs, is_removed);
  Prune(graph);
  return trained;
}

// Why the checkpoint cannot supply the graph's parameters; empty if it can. Those in `trained` must be among them.
std::string FindMisfit(const onnx::Graph& graph, const TrainingState& state, const NameSet& trained) {
  NameSet missing = trained;
  bool among_parameters = false;
  for (const onnx::ValueInfo& input : graph.inputs) {
    missing.erase(input.name);
    const std::optional<Shape> shape = FixedShapeOf(input);
    const auto found = state.tensors.find(input.name);
    if (found == state.tensors.end()) {
      // Parameters come after the caller's inputs.
      const bool is_parameter = trained.contains(input.name) || (among_parameters && shape);
      if (is_parameter) return Text("the model has the parameter \"", input.name, "\", which the checkpoint lacks");
      continue;
    }
    among_parameters = true;
    const Tensor& value = found->second.value;
    if (!value.has_data() && !(state.nominal && shape && CoreTypeOf(input.type))) {
      return Text("the checkpoint has no values for \"", input.name, "\"");
    }
    if (value.has_data() &&
        (CoreTypeOf(input.type) != value.type() || shape.value_or(value.shape()) != value.shape())) {
      return Text("\"", input.name, "\" is ", NameOf(value.type()), " ", value.shape(), " in the checkpoint, but ",
                  NameOf(input.type), " ", shape.value_or(value.shape()), " in the model");
    }
  }
  if (missing.empty()) return {};
  return Text("the model does not take the parameter \"", *std::min_element(missing.begin(), missing.end()), "\"");
}

std::string FindOtherTrainableSet(const onnx::Graph& graph, const TrainingState& state, const NameSet& trained) {
  for (const onnx::ValueInfo& input : graph.inputs) {
    const auto found = state.tensors.find(input.name);
    if (found == state.tensors.end() || found->second.trainable == trained.contains(input.name)) continue;
    return Text("\"", input.name, "\" is frozen in the ", found->second.trainable ? "model" : "checkpoint", " only");
  }
  return {};
}

void CheckTheyBelongTogether(const Artifacts& artifacts, const TrainingState& state, const NameSet& trained) {
  constexpr const char* kAdvice = ". Use the files of one call of generate_artifacts.";
  NameSet saved_as_trained;
  for (const auto& [name, tensor] : state.tensors) {
    if (tensor.trainable) saved_as_trained.insert(name);
  }
  const onnx::Graph& train = artifacts.train_model.graph;
  const onnx::Graph* eval = artifacts.eval_model ? &artifacts.eval_model->graph : nullptr;
  std::string misfit = FindMisfit(train, state, trained);
  if (!misfit.empty() && eval != nullptr && !saved_as_trained.empty() &&
      FindMisfit(*eval, state, saved_as_trained).empty()) {
    Fail(ErrorCode::kInvalidModel, "`trainModel` does not belong with the checkpoint and the eval model: ", misfit,
         kAdvice);
  }
  if (misfit.empty()) misfit = FindOtherTrainableSet(train, state, trained);
  if (!misfit.empty()) {
    Fail(ErrorCode::kInvalidCheckpoint, "`checkpointState` does not belong with `trainModel`: ", misfit, kAdvice);
  }
  if (eval != nullptr) misfit = FindMisfit(*eval, state, trained);
  if (!misfit.empty())
    Fail(ErrorCode::kInvalidModel, "`evalModel` does not belong with the other files: ", misfit, kAdvice);
}

// Turns the inputs that the checkpoint supplies into initializers, which share its tensors, and gives them.
std::vector<ParameterInfo> PlaceParameters(onnx::Graph& graph, const TrainingState& state) {
  const auto is_parameter = [&](const auto& value) { return state.tensors.contains(value.name); };
  NameSet placed;
  std::vector<StoredTensor> initializers;
  std::vector<ParameterInfo> parameters;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!is_parameter(input) || !placed.insert(input.name).second) continue;
    const StateTensor& tensor = state.tensors.at(input.name);
    Tensor value = tensor.value;
    if (!value.has_data()) {
      value = Tensor::Zeros(CoreTypeOf(input.type).value_or(DataType::kFloat32), FixedShapeOf(input).value_or(Shape()));
    }
    // Any other type can only be a constant.
    if (value.type() == DataType::kFloat32) parameters.push_back({.name = input.name, .trainable = tensor.trainable});
    initializers.push_back({.name = input.name, .type = input.type, .dims = value.shape(), .data = value});
  }
  std::erase_if(graph.inputs, is_parameter);
  std::erase_if(graph.initializers, [&](const StoredTensor& tensor) { return placed.contains(tensor.name); });
  graph.initializers.insert(graph.initializers.end(), initializers.begin(), initializers.end());
  return parameters;
}

// generate_artifacts calls the values of its loss "onnx::NAME::NUMBER".
bool IsOfTheLoss(std::string_view name) {
  constexpr std::string_view kPrefix = "onnx::";
  return name.starts_with(kPrefix) && name.find("::", kPrefix.size()) != std::string_view::npos;
}

Names ValuesThatTheLossReads(const onnx::Graph& graph) {
  const GraphIndex index(graph);
  Names values;
  NameSet seen;
  for (const onnx::Node& node : graph.nodes) {
    if (node.outputs.empty() || !IsOfTheLoss(node.outputs[0])) continue;
    for (const std::string& input : node.inputs) {
      if (!IsOfTheLoss(input) && index.Producer(input) != nullptr && seen.insert(input).second) values.push_back(input);
    }
  }
  return values;
}

}  // namespace

ConvertedArtifacts ConvertArtifacts(Artifacts artifacts) {
  if (!artifacts.checkpoint_state) Fail(ErrorCode::kInvalidArgument, "`trainModel` needs its `checkpointState`.");
  const TrainingState& state = artifacts.checkpoint_state->contents();
  ConvertedArtifacts converted;
  TrainingOptions& options = converted.options;
  RequireRole(artifacts.train_model, ModelRole::kTrain);
  if (artifacts.eval_model) RequireRole(*artifacts.eval_model, ModelRole::kEval);
  if (artifacts.optimizer_model) options.optimizer = ReadOptimizerModel(*artifacts.optimizer_model);
  CheckTheyBelongTogether(artifacts, state, RemoveBackwardHalf(artifacts.train_model.graph));

  GivenSetup& given = options.given.emplace();
  given.ort_batch_norm = true;
  given.parameters = PlaceParameters(artifacts.train_model.graph, state);
  converted.traits = {artifacts.eval_model.has_value(), artifacts.optimizer_model.has_value(), {}};
  if (artifacts.eval_model) {
    onnx::Graph& graph = artifacts.eval_model->graph;
    if (graph.outputs.empty()) Fail(ErrorCode::kInvalidModel, "`evalModel` has no outputs.");
    if (graph.outputs.size() == 1) converted.traits.original_outputs = ValuesThatTheLossReads(graph);
    PlaceParameters(graph, state);
    given.eval_model = std::make_shared<onnx::Model>(std::move(*artifacts.eval_model));
  }
  converted.model = std::move(artifacts.train_model);
  converted.nominal = state.nominal;
  options.losses = {{.type = LossType::kOutput}};
  options.checkpoint_state = std::move(artifacts.checkpoint_state);
  options.registry = std::move(artifacts.registry);
  options.seed = artifacts.seed;
  return converted;
}

}  // namespace ontrain::training
