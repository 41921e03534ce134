// The front end for ONNX Runtime's training artifacts. It keeps their forward half and loss, and differentiates anew.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "onnx/graph_index.h"
#include "training/front_ends/blueprint_builder.h"
#include "training/front_ends/model_roles.h"
#include "training/front_ends/optimizer_model.h"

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
std::string FindMisfit(const onnx::Graph& graph, const HostState& state, const NameSet& trained) {
  NameSet missing = trained;
  bool among_parameters = false;
  for (const onnx::ValueInfo& input : graph.inputs) {
    missing.erase(input.name);
    const std::optional<Shape> shape = FixedShapeOf(input);
    const auto found = state.weights.tensors.find(input.name);
    if (found == state.weights.tensors.end()) {
      // Parameters come after the caller's inputs.
      const bool is_parameter = trained.contains(input.name) || (among_parameters && shape);
      if (is_parameter) return Text("the model has the parameter \"", input.name, "\", which the checkpoint lacks");
      continue;
    }
    among_parameters = true;
    const Tensor value = found->second.value.Widened();
    if (!value.has_data() && !(state.weights.nominal && shape && CoreTypeOf(input.type))) {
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

std::string FindOtherTrainableSet(const onnx::Graph& graph, const HostState& state, const NameSet& trained) {
  for (const onnx::ValueInfo& input : graph.inputs) {
    const bool trainable = state.optimizer.record.trainable.contains(input.name);
    if (!state.weights.tensors.contains(input.name) || trainable == trained.contains(input.name)) continue;
    return Text("\"", input.name, "\" is frozen in the ", trainable ? "model" : "checkpoint", " only");
  }
  return {};
}

void CheckTheyBelongTogether(const Artifacts& artifacts, const HostState& state, const NameSet& trained) {
  constexpr const char* kAdvice = ". Use the files of one call of generate_artifacts.";
  const NameSet saved_as_trained(state.optimizer.record.trainable.begin(), state.optimizer.record.trainable.end());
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
std::vector<ParameterInfo> PlaceParameters(onnx::Graph& graph, const HostState& state) {
  const auto is_parameter = [&](const auto& value) { return state.weights.tensors.contains(value.name); };
  NameSet placed;
  std::vector<StoredTensor> initializers;
  std::vector<ParameterInfo> parameters;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!is_parameter(input) || !placed.insert(input.name).second) continue;
    Tensor value = state.weights.tensors.at(input.name).value.Widened();
    const bool trainable = state.optimizer.record.trainable.contains(input.name);
    if (!value.has_data()) {
      value = Tensor::Zeros(CoreTypeOf(input.type).value_or(DataType::kFloat32), FixedShapeOf(input).value_or(Shape()));
    }
    // Any other type can only be a constant.
    if (value.type() == DataType::kFloat32) parameters.push_back({.name = input.name, .trainable = trainable});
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
  const onnx::GraphIndex index(graph);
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

Blueprint FromArtifacts(Artifacts artifacts, const HostState& saved) {
  if (!artifacts.checkpoint_state) Fail(ErrorCode::kInvalidArgument, "`trainModel` needs its `checkpointState`.");
  TrainingOptions options{
      .losses = {{.type = LossType::kOutput}}, .seed = artifacts.seed, .registry = artifacts.registry};
  RequireRole(artifacts.train_model, ModelRole::kTrain);
  if (artifacts.eval_model) RequireRole(*artifacts.eval_model, ModelRole::kEval);
  if (artifacts.optimizer_model) options.optimizer = ReadOptimizerModel(*artifacts.optimizer_model);
  CheckTheyBelongTogether(artifacts, saved, RemoveBackwardHalf(artifacts.train_model.graph));

  GivenSetup& given = options.given.emplace();
  given.ort_batch_norm = true;
  given.parameters = PlaceParameters(artifacts.train_model.graph, saved);
  // The outputs of the model that the artifacts were made from, which is what a caller means by default.
  Names original_outputs;
  if (artifacts.eval_model) {
    onnx::Graph& graph = artifacts.eval_model->graph;
    if (graph.outputs.empty()) Fail(ErrorCode::kInvalidModel, "`evalModel` has no outputs.");
    if (graph.outputs.size() == 1) original_outputs = ValuesThatTheLossReads(graph);
    PlaceParameters(graph, saved);
    given.eval_model = std::make_shared<onnx::Model>(std::move(*artifacts.eval_model));
  }

  Blueprint blueprint = FromGivenSetup(std::move(artifacts.train_model), std::move(options), saved);
  blueprint.state.weights.nominal = saved.weights.nominal;
  TrainingSpec& spec = blueprint.spec;
  if (!original_outputs.empty()) spec.default_outputs = std::move(original_outputs);
  // ONNX Runtime lists the eval model's own names, with those of its loss.
  spec.inference.listed_inputs = ListedInputs(spec.inference.inputs);
  spec.inference.listed_outputs = spec.inference.outputs;
  if (!artifacts.eval_model) {
    spec.why_no_inference = "The session was created without `evalModel`, so it cannot evaluate, predict or export.";
  }
  if (!artifacts.optimizer_model) {
    spec.why_no_optimizer =
        "The session was created without `optimizerModel`, so it has no updates and no learning rate.";
  }
  return blueprint;
}

}  // namespace ontrain::training
