#include "training/front_ends/blueprint_builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/hash.h"
#include "training/description/input_roles.h"
#include "training/description/loss_roles.h"
#include "training/export.h"
#include "training/front_ends/checked_options.h"
#include "training/losses/model_losses.h"

namespace ontrain::training {

BlueprintBuilder::BlueprintBuilder(const TrainingOptions& options)
    : input_choices_(options.inputs), losses_(LossesOf(options)) {
  TrainingSpec& spec = blueprint_.spec;
  spec.registry = options.registry;
  spec.objective = options.objective;
  spec.optimizer = OptimizerOf(options.optimizer);
  if (options.freeze_batch_norm) spec.batch_norm.layers = NormalizationPolicy::Layers::kNone;
  spec.dropout = options.dropout;
  spec.recompute = options.recompute;
  spec.is_for_predicting =
      !spec.objective && losses_.empty() && spec.optimizer.Describe() == OptimizerOf({}).Describe();

  HostState& state = blueprint_.state;
  state.weights.complete = true;
  state.optimizer.record = {.kind = spec.optimizer.moments().kind,
                            .requested_rate = spec.optimizer.learning_rate,
                            .rate = spec.optimizer.learning_rate.value_or(kDefaultLearningRate)};
  state.progress.seed = options.seed;
}

void BlueprintBuilder::AddWeight(FileTensor weight, WeightUse use) {
  if (!weight.data.has_data()) {
    Fail(ErrorCode::kInvalidModel, "The tensor \"", weight.name,
         "\" has no data: the model's external data was not read.");
  }
  const WeightSpec& added = spec().weights[weight.name] = {
      .dims = weight.dims,
      .trainable = weight.trainable,
      .statistic = weight.role == TensorRole::kStatistic,
      .quantized = use.stays_in_model,
      .file_hash = use.is_in_file ? std::optional(HashTensor(weight.data)) : std::nullopt};
  if (!added.quantized && (use.is_parameter || weight.trainable)) spec().parameters.push_back(weight.AsParameter());
  blueprint_.state.weights.tensors[weight.name] = {.value = added.quantized ? Tensor() : std::move(weight.data),
                                                   .statistic = added.statistic,
                                                   .required = use.is_parameter,
                                                   .file_hash = added.file_hash,
                                                   .edited = !use.is_in_file};
  if (weight.trainable) blueprint_.state.optimizer.record.trainable.insert(weight.name);
}

void BlueprintBuilder::AddNewWeight(ParameterInfo parameter, Tensor value) {
  spec().weights[parameter.name] = {.dims = parameter.dims, .trainable = parameter.trainable};
  blueprint_.state.weights.tensors[parameter.name] = {.value = std::move(value)};
  if (parameter.trainable) blueprint_.state.optimizer.record.trainable.insert(parameter.name);
  spec().description.tensors.push_back({parameter.name, parameter.module, parameter.dims, TensorRole::kWeight,
                                        "it belongs to an added layer", parameter.trainable});
  spec().parameters.push_back(std::move(parameter));
}

void BlueprintBuilder::CarryOver(const std::string& name, const Tensor& value) {
  blueprint_.state.weights.tensors.try_emplace(name, StateTensor<Tensor>{.value = value});
}

void BlueprintBuilder::DropWeights(onnx::Model& model) const {
  const auto& tensors = blueprint_.state.weights.tensors;
  for (onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graph)) {
      const auto found = tensors.find(constant.name);
      if (found == tensors.end() || !found->second.value.has_data()) continue;
      constant.tensor.data = Tensor::Placeholder(DataType::kFloat32, constant.tensor.dims);
    }
  }
}

ModelForm BlueprintBuilder::FormOf(const std::shared_ptr<const onnx::Model>& model, const Survey& survey) const {
  ModelForm form{model, DescribeInputs(survey, input_choices_)};
  for (const Loss& loss : losses_) {
    if (loss.rule->targets == TargetKind::kNone) form.own_losses.push_back(loss.OutputIn(*model));
  }
  form.outputs = UsualOutputs(NamesOf(model->graph.outputs), form.inputs, {});
  form.predictions = UsualOutputs(NamesOf(model->graph.outputs), form.inputs, form.own_losses);
  form.listed_inputs = ListedInputs(form.inputs);
  form.listed_outputs = form.outputs;
  return form;
}

void BlueprintBuilder::CheckInputChoices() const {
  const ModelForm& form = blueprint_.spec.training;
  const std::vector<InputInfo>& targets = blueprint_.spec.description.targets;
  for (const auto& [name, choice] : input_choices_) {
    const ModelInputs::Input* input = form.inputs.Find(name);
    if (input == nullptr && std::ranges::find(targets, name, &InputInfo::name) == targets.end()) {
      Fail(ErrorCode::kInvalidArgument, "options.inputs names \"", name, "\", which is none of ",
           Quoted(form.listed_inputs), ".");
    }
    if ((input == nullptr || input->has_default) && choice.role.value_or(InputRole::kPlain) != InputRole::kPlain) {
      Fail(ErrorCode::kInvalidArgument, "\"", name,
           "\" is a target or has a default, so its role can only be \"plain\".");
    }
  }
}

void BlueprintBuilder::SetModels(const std::shared_ptr<const onnx::Model>& training,
                                 const std::shared_ptr<const onnx::Model>& inference) {
  TrainingSpec& spec = blueprint_.spec;
  blueprint_.state.weights.added = spec.edits.Settings();
  const Survey survey(*training);
  DescribeLosses(survey, losses_, spec.description);
  if (!losses_.empty()) spec.objective = std::make_shared<ModelLosses>(losses_);
  spec.training = FormOf(training, survey);
  spec.inference = inference == training ? spec.training : FormOf(inference, Survey(*inference));
  spec.other_feeds = spec.objective ? spec.objective->TargetNames() : Names{LossOptions().target};
  for (const Loss& loss : losses_) {
    if (loss.rule->targets == TargetKind::kNextTokens) spec.other_feeds.push_back(spec.training.inputs.MaskName());
  }
  for (const std::string& target : spec.objective ? spec.objective->TargetNames() : Names()) {
    if (!Contains(spec.training.listed_inputs, target)) spec.training.listed_inputs.push_back(target);
  }
  for (const ModelInputs::Input& input : spec.training.inputs.all()) {
    if (!spec.weights.contains(input.name))
      spec.description.inputs.push_back({input.name, input.role, input.batch_axis});
  }
  spec.description.targets = DescribeTargets(*training, spec.training.inputs, losses_, input_choices_);
  CheckInputChoices();
  if (std::string doubt = DoubtOfBatchAxis(survey, spec.training.inputs, input_choices_);
      spec.objective && !doubt.empty()) {
    spec.description.warnings.push_back(std::move(doubt));
  }
  spec.inference.listed_outputs = spec.inference.predictions;
  const NameSet unneeded = InputsOfOwnLosses(spec.inference);
  std::erase_if(spec.inference.listed_inputs, [&](const std::string& name) { return unneeded.contains(name); });
  // One example has no statistics of its own.
  if (spec.training.inputs.FixedBatchSize() == 1 && spec.batch_norm.layers == NormalizationPolicy::Layers::kTrainable) {
    spec.batch_norm.layers = NormalizationPolicy::Layers::kNone;
  }
}

Names BlueprintBuilder::ScoredValues() const {
  Names scored;
  for (const Loss& loss : losses_) scored.push_back(loss.ScoredIn(*blueprint_.spec.training.model));
  return scored;
}

Names TrainedValues(const onnx::Model& model, const TrainingOptions& options,
                    const std::optional<std::string>& head_source) {
  Names values;
  if (head_source) values.push_back(*head_source);
  for (const LossOptions& loss : options.losses) {
    if (head_source && (loss.output.empty() || loss.output == kHeadOutput)) continue;
    values.push_back(loss.output.empty() ? MainOutput(model.graph) : loss.output);
    RequireValue(model.graph, values.back(), "A loss's output");
  }
  return values;
}

Names ListedInputs(const ModelInputs& inputs) {
  Names names;
  for (const ModelInputs::Input& input : inputs.all()) {
    if (!input.IsOfTheCache() && !input.has_default) names.push_back(input.name);
  }
  return names;
}

}  // namespace ontrain::training
