// The front end for a plain model, whose weights have to be found, and to which layers may be added.
#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "onnx/inline_functions.h"
#include "onnx/ml_operators.h"
#include "training/classes.h"
#include "training/front_ends/blueprint_builder.h"
#include "training/front_ends/checked_options.h"
#include "training/front_ends/choose_edits.h"
#include "training/front_ends/choose_trainable.h"
#include "training/front_ends/parameter_groups.h"
#include "training/lora_adapter.h"
#include "training/model/merged_decoder.h"
#include "training/model/unmerge.h"
#include "training/spec/fingerprints.h"
#include "training/spec/frozen_part.h"
#include "training/state/resume.h"

namespace ontrain::training {
namespace {

// Moves into the state the tensors that training may change, and those that a checkpoint is checked against.
void AddTensors(BlueprintBuilder& builder, std::vector<FileTensor> tensors, const NameSet& needed,
                const Weights<Tensor>& saved) {
  for (FileTensor& tensor : tensors) {
    builder.spec().description.tensors.push_back(tensor);
    const auto found = saved.tensors.find(tensor.name);
    const bool is_saved = found != saved.tensors.end();
    const bool is_quantized = tensor.role == TensorRole::kQuantized;
    // An earlier release counted fewer tensors as quantized.
    const bool is_parameter = needed.contains(tensor.name) && tensor.role != TensorRole::kConstant &&
                              (!is_quantized || is_saved || !saved.complete);
    if (!is_parameter && !tensor.trainable &&
        (!is_saved || (tensor.role == TensorRole::kConstant && !tensor.can_train)))
      continue;
    const bool may_differ = tensor.trainable || (tensor.can_train && is_saved && found->second.value.has_data());
    builder.AddWeight(std::move(tensor), {.is_parameter = is_parameter, .stays_in_model = is_quantized && !may_differ});
  }
}

// ONNX Runtime's checkpoints may hold constants of the model that are no weights to us.
void CarryOverConstants(BlueprintBuilder& builder, const onnx::Model& model, const Weights<Tensor>& saved) {
  std::optional<onnx::GraphIndex> index;
  for (const auto& [name, tensor] : saved.tensors) {
    if (builder.spec().weights.contains(name) || !tensor.value.has_data()) continue;
    if (!index) index.emplace(model.graph);
    const StoredTensor* constant = index->Constant(name);
    if (constant != nullptr && constant->data == tensor.value) builder.CarryOver(name, tensor.value);
  }
}

void AddNewWeights(BlueprintBuilder& builder, const TrainingOptions& options,
                   const std::vector<ParameterInfo>& chosen) {
  const Edits& edits = builder.spec().edits;
  const Feeds adopted = options.adapter ? edits.ValuesIn(options.adapter->tensors()) : Feeds();
  const Feeds drawn = edits.InitialValues(*options.seed);
  NameSet trainable;
  for (const ParameterInfo& parameter : chosen) {
    if (parameter.trainable) trainable.insert(parameter.name);
  }
  for (ParameterInfo& parameter : edits.Parameters()) {
    parameter.trainable = trainable.contains(parameter.name);
    Tensor value = *FindTensor(drawn, parameter.name);
    if (const Tensor* given = FindTensor(adopted, parameter.name)) value = WithLeadingRows(value, *given);
    builder.AddNewWeight(std::move(parameter), std::move(value));
  }
}

}  // namespace

Blueprint FromPlainModel(onnx::Model model, TrainingOptions options, const HostState& saved) {
  onnx::RewriteMlOperators(model);
  options = CompleteOptions(std::move(options), model);
  const lowering::Registry& registry = *options.registry;
  BlueprintBuilder builder(options);
  TrainingSpec& spec = builder.spec();

  Names& warnings = spec.description.warnings;
  AddedLayers top{.head = ChooseHead(options, saved.weights.added),
                  .embedding = ChooseEmbedding(options, saved.weights.added)};
  Unmerge(model);
  if (HasMatricesInFunctions(model)) {
    spec.hash_before_opening = HashOf(model);
    InlineFunctions(model);
  }
  FreeNames(model, top);
  if (IsMergedDecoder(model.graph)) {
    if (!spec.hash_before_opening) spec.hash_before_opening = HashOf(model);
    OpenMergedDecoder(model.graph);
  }
  const Survey survey(model);
  const Names added_outputs = top.Outputs();
  const Names trained = builder.TrainedValues(model, PlaceOnTop(survey, top, warnings), added_outputs);
  Names wanted = NamesOf(model.graph.outputs);
  RefuseBlockers(model, registry, trained.empty() ? wanted : trained);
  std::erase_if(wanted, [&](const std::string& name) { return Contains(added_outputs, name); });
  wanted.insert(wanted.end(), trained.begin(), trained.end());
  const NameSet needed = NeededNames(model.graph, wanted);

  std::vector<FileTensor> tensors = DescribeTensors(model, survey, registry, trained);
  KeepSavedRoles(tensors, saved, needed);
  spec.edits.lora = ChooseLora(survey, tensors, options, saved.weights.added);
  spec.edits.replaced = ChooseReplaced(model, options, saved.weights.added, spec.edits.lora);
  const bool wants_all_linear = options.lora && options.lora->targets.empty() && saved.weights.added.lora.empty();
  if (const Names passed = wants_all_linear ? PassedOverByLora(model.graph) : Names(); !passed.empty()) {
    warnings.push_back(Text("LoRA cannot adapt ", Quoted(passed),
                            ", whose matrices are inside other operators. Export the ",
                            "model without fusing them. To adapt just the rest, name it in lora.targets."));
  }
  std::vector<ParameterInfo> added = spec.edits.Parameters();
  if (top.head) std::ranges::move(ParametersOfHead(*top.head, 0), std::back_inserter(added));
  const Trainable choice = Settled(options.trainable, spec.edits);
  const auto candidates =
      std::make_shared<TrainableCandidates>(TrainableCandidates{tensors, added, options.frozen, needed});
  for (FileTensor& tensor : candidates->tensors) tensor.data = {};
  ChooseTrainable(tensors, added, choice, options.frozen, model.graph, needed);
  if (choice.kind == Trainable::Kind::kAll && !spec.edits.has_weights() && !spec.is_for_predicting) {
    for (std::string& warning : WarningsOfFrozen(model, tensors)) warnings.push_back(std::move(warning));
  }
  AddTensors(builder, std::move(tensors), needed, saved.weights);
  builder.DropWeights(model);
  CarryOverConstants(builder, model, saved.weights);
  if (top.head) spec.edits.head = FitHead(survey, *top.head, options, saved.weights, spec.description);
  if (top.embedding) spec.edits.embedding = FitEmbedding(survey, *top.embedding, options, spec.description);
  // What the file says of its own classes does not hold for a new head's.
  Classes classes = top.head ? Classes{top.head->class_names} : RecordedClasses(model);
  classes.is_multi_label |= (options.adapter ? options.adapter->layers() : saved.weights.added).is_multi_label;
  RecordClasses(classes, model);
  spec.description.classes = std::move(classes.names);
  AddNewWeights(builder, options, added);
  ApplyGroups(options.optimizer.groups, candidates->tensors, spec);

  std::shared_ptr<const onnx::Model> edited = spec.file = std::make_shared<onnx::Model>(std::move(model));
  if (!spec.edits.empty()) {
    auto copy = std::make_shared<onnx::Model>(*spec.file);
    spec.edits.ApplyTo(*copy, LoraForm::kTraining);
    edited = std::move(copy);
  }
  builder.SetModels(edited, edited);
  candidates->scored = builder.ScoredValues();
  spec.frozen_outputs = FindFrozenOutputs(spec, candidates->scored);
  Blueprint blueprint = builder.Finish();
  blueprint.candidates = candidates;
  return blueprint;
}

}  // namespace ontrain::training
