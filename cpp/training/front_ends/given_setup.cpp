// The front end for a model that comes with a list of its parameters.
#include <map>
#include <utility>

#include "base/error.h"
#include "training/front_ends/blueprint_builder.h"
#include "training/front_ends/checked_options.h"
#include "training/front_ends/choose_edits.h"

namespace ontrain::training {
namespace {

// Exactly the given parameters, in their order.
std::vector<FileTensor> GivenWeights(onnx::Model& model, const GivenSetup& given,
                                     const std::vector<FileTensor>& found) {
  std::map<std::string_view, const FileTensor*> by_name;
  for (const FileTensor& tensor : found) by_name.emplace(tensor.name, &tensor);
  const onnx::GraphIndex index(model.graph);
  std::vector<FileTensor> weights;
  for (const ParameterInfo& parameter : given.parameters) {
    const StoredTensor* tensor = index.Constant(parameter.name);
    if (tensor == nullptr) Fail(ErrorCode::kInvalidModel, "The model lacks the parameter \"", parameter.name, "\".");
    if (tensor->data.type() != DataType::kFloat32 || !by_name.contains(parameter.name)) {
      Fail(ErrorCode::kUnsupported, "The parameter \"", parameter.name, "\" is not a float tensor.");
    }
    FileTensor& weight = weights.emplace_back(*by_name.at(parameter.name));
    weight.trainable = parameter.trainable;
    if (weight.role == TensorRole::kStatistic) continue;
    weight.role = TensorRole::kWeight;
    weight.reason = "the training artifacts list it as a parameter";
  }
  return weights;
}

}  // namespace

Blueprint FromGivenSetup(onnx::Model model, TrainingOptions options, const HostState& saved) {
  options = CompleteOptions(std::move(options), model);
  onnx::WidenHalves(model);
  const GivenSetup& given = *options.given;
  BlueprintBuilder builder(options);
  TrainingSpec& spec = builder.spec();
  if (given.ort_batch_norm && !options.freeze_batch_norm) {
    spec.batch_norm = {.layers = NormalizationPolicy::Layers::kAll, .biased_variance = true};
  }

  const Names trained = builder.TrainedValues(model, {}, {});
  RefuseBlockers(model, *options.registry, trained.empty() ? NamesOf(model.graph.outputs) : trained);
  for (FileTensor& weight :
       GivenWeights(model, given, DescribeTensors(model, Survey(model), *options.registry, trained))) {
    spec.description.tensors.push_back(weight);
    builder.AddWeight(std::move(weight), {.is_in_file = false});
  }
  const auto without_weights = [&](onnx::Model graph) {
    builder.DropWeights(graph);
    return std::make_shared<const onnx::Model>(std::move(graph));
  };
  const std::shared_ptr<const onnx::Model> training = without_weights(std::move(model));
  builder.SetModels(training, given.eval_model ? without_weights(*given.eval_model) : training);

  // ONNX Runtime's checkpoints may also hold tensors that are no parameters, or that the training graph does not read.
  for (const auto& [name, tensor] : saved.weights.tensors) {
    if (tensor.value.has_data()) builder.CarryOver(name, tensor.value);
  }
  spec.file = given.eval_model ? without_weights(*given.eval_model) : training;
  return builder.Finish();
}

}  // namespace ontrain::training
