#include "training/front_ends/blueprint_builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/hash.h"
#include "lowering/traits.h"
#include "training/description/input_roles.h"
#include "training/description/loss_roles.h"
#include "training/export.h"
#include "training/front_ends/checked_options.h"
#include "training/losses/expression.h"
#include "training/losses/model_losses.h"

namespace ontrain::training {
namespace {

bool HasTable(const onnx::Model& model, const ByName<WeightSpec>& weights) {
  const onnx::GraphIndex index(model.graph);
  return std::ranges::any_of(weights, [&](const auto& weight) {
    std::vector<onnx::Reader> readers = index.Readers(weight.first);
    std::erase_if(readers, [](const auto& reader) { return lowering::RoleOf(reader) == lowering::Role::kShapeOnly; });
    return !readers.empty() && std::ranges::all_of(readers, [](const onnx::Reader& reader) {
      return reader.node->op_type == "Gather" && IntAttribute(*reader.node, "axis", 0) == 0;
    });
  });
}

}  // namespace

BlueprintBuilder::BlueprintBuilder(const TrainingOptions& options)
    : input_choices_(options.inputs), losses_(LossesOf(options)) {
  TrainingSpec& spec = blueprint_.spec;
  spec.registry = options.registry;
  spec.objective = options.objective;
  spec.optimizer = OptimizerOf(options.optimizer);
  if (options.freeze_batch_norm) spec.batch_norm.layers = NormalizationPolicy::Layers::kNone;
  spec.dropout = options.dropout;
  spec.recompute = options.recompute;
  spec.recompute_if_needed = options.recompute_if_needed;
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
  if (weight.trainable || weight.role == TensorRole::kStatistic) weight.data = weight.data.Widened();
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
  onnx::WidenHalves(model);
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

void BlueprintBuilder::CheckLossesFit() {
  TrainingSpec& spec = blueprint_.spec;
  const ModelInputs& inputs = spec.training.inputs;
  for (const Loss& loss : losses_) {
    const auto require = [&](bool holds, const char* need) {
      if (!holds) Fail(ErrorCode::kInvalidArgument, "The loss ", loss.rule->name, " needs ", need, ".");
    };
    if (loss.options.expression) CheckExpression(*loss.options.expression, *spec.registry);
    require(loss.rule->targets != TargetKind::kDecodedTokens || inputs.Find(kDecoderTokens) != nullptr,
            "an encoder and a decoder. Give them as model: { encoder, decoder }, or one file with the input "
            "\"decoder_input_ids\"");
    require(!loss.rule->couples_examples || inputs.FixedBatchSize() != 1,
            "several examples at once, but the model's batch size is fixed at 1. Export it with a dynamic batch axis");
    require(loss.rule->targets != TargetKind::kPreference || !spec.edits.lora.empty(),
            "`lora`, since its reference is the model without LoRA");
    spec.has_reference |= loss.options.expression ? HasReference(*loss.options.expression)
                                                  : loss.rule->targets == TargetKind::kPreference;
  }
  spec.WarnOfMovingReference();
}

void BlueprintBuilder::ListFeedsOfLosses() {
  TrainingSpec& spec = blueprint_.spec;
  const Names targets = spec.objective ? spec.objective->TargetNames() : Names();
  const Names parts = spec.objective ? spec.objective->Parts() : Names{""};
  Names& listed = spec.training.listed_inputs;
  if (!Contains(parts, "")) listed.clear();
  spec.other_feeds = spec.objective ? targets : Names{LossOptions().target};
  for (const Loss& loss : losses_) {
    using enum TargetKind;
    if (loss.rule->targets == kPreference) spec.other_feeds.push_back(loss.options.target);
    if (loss.rule->Has(kNextTokens, kPreference)) spec.other_feeds.push_back(spec.training.inputs.MaskName());
    if (loss.rule->Has(kNextTokens, kPreference, kLogits) && spec.training.inputs.Find(kDecoderTokens) != nullptr) {
      spec.other_feeds.emplace_back(kDecoderMask);
    }
    if (loss.rule->targets == kDecodedTokens) std::erase(listed, kDecoderTokens);
  }
  for (const Names* names : {&parts, &targets}) {
    for (const std::string& name : *names) {
      if (!name.empty() && !Contains(listed, name)) listed.push_back(name);
    }
  }
}

void BlueprintBuilder::SetModels(const std::shared_ptr<const onnx::Model>& training,
                                 const std::shared_ptr<const onnx::Model>& inference) {
  TrainingSpec& spec = blueprint_.spec;
  const Survey survey(*training);
  // An embedding comes first, but holds no classes.
  const std::string& scores = MainOutput((spec.edits.embedding && !spec.edits.head ? *spec.file : *training).graph);
  for (Loss& loss : losses_) {
    if (spec.edits.embedding && loss.rule->compares_embeddings()) loss.usual_output = kEmbeddingOutput;
    if (spec.edits.embedding && !loss.rule->takes_features()) loss.usual_output = scores;
  }
  DescribeLosses(survey, losses_, spec.description);
  spec.training = FormOf(training, survey);
  spec.inference = inference == training ? spec.training : FormOf(inference, Survey(*inference));
  spec.description.targets = DescribeTargets(*training, spec.training.inputs, losses_, input_choices_);
  spec.classifier = DescribeClassifier(survey, losses_, scores);
  spec.edits.is_multi_label = spec.classifier.is_multi_label;
  blueprint_.state.weights.added = spec.edits.Settings();
  CheckLossesFit();
  if (!losses_.empty()) spec.objective = std::make_shared<ModelLosses>(losses_);
  ListFeedsOfLosses();
  for (const ModelInputs::Input& input : spec.training.inputs.all()) {
    if (!spec.weights.contains(input.name))
      spec.description.inputs.push_back({input.name, input.role, input.batch_axis});
  }
  CheckInputChoices();
  if (std::string doubt = DoubtOfBatchAxis(survey, spec.training.inputs, input_choices_);
      spec.objective && !doubt.empty()) {
    spec.description.warnings.push_back(std::move(doubt));
  }
  if (spec.optimizer.sparse && !HasTable(*training, spec.weights)) {
    spec.description.warnings.emplace_back(
        "optimizer.sparse changes nothing here: no weight is read only by looking up its rows. A table that is tied to "
        "the output layer has a gradient in every row.");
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
  for (const Loss& loss : losses_) {
    if (!loss.rule->parts.empty() || loss.rule->Has(TargetKind::kExpression, TargetKind::kDecodedTokens)) return {};
    scored.push_back(loss.ScoredIn(*blueprint_.spec.training.model));
  }
  return scored;
}

Names BlueprintBuilder::TrainedValues(const onnx::Model& model, Names sources, const Names& added_outputs) const {
  for (const Loss& loss : losses_) {
    const std::shared_ptr<const onnx::Model>& expression = loss.options.expression;
    const bool has_head = !added_outputs.empty() && added_outputs[0] != kEmbeddingOutput;
    const bool scores_added = has_head || (!added_outputs.empty() && loss.rule->takes_features());
    if (!expression && loss.options.output.empty() && scores_added) continue;
    for (const std::string& name : expression ? OutputsOfExpression(*expression) : Names{loss.OutputIn(model)}) {
      if (Contains(added_outputs, name)) continue;
      if (loss.rule->targets == TargetKind::kPositions && !Contains(NamesOf(model.graph.outputs), name)) {
        Fail(ErrorCode::kInvalidArgument, "The loss span needs the output \"", name,
             "\". Add it with head: { type: \"span\" }.");
      }
      RequireValue(model.graph, name, expression ? "The loss expression" : "A loss's output");
      sources.push_back(name);
    }
  }
  return sources;
}

Names ListedInputs(const ModelInputs& inputs) {
  Names names;
  for (const ModelInputs::Input& input : inputs.all()) {
    if (!input.IsOfTheCache() && !input.has_default) names.push_back(input.name);
  }
  return names;
}

}  // namespace ontrain::training
