#include "training/trainable_model.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "formats/hash.h"
#include "training/checked_options.h"
#include "training/frozen_part.h"
#include "training/lora_adapter.h"
#include "training/model/choose_edits.h"
#include "training/model/unmerge.h"
#include "training/state/sharing.h"

namespace ontrain::training {
namespace {

using Kind = Weight::Kind;

// The values of the file that the head and the losses read, the first output standing in where there are none.
Names TrainedValues(const onnx::Model& model, const TrainingOptions& options, const std::optional<HeadOptions>& head) {
  Names values;
  if (head) values.push_back(HeadSource(model, *head));
  for (const LossOptions& loss : options.losses) {
    if (head && (loss.output.empty() || loss.output == kHeadOutput)) continue;
    values.push_back(loss.output.empty() ? model.graph.outputs[0].name : loss.output);
    RequireValue(model.graph, values.back(), "A loss's output");
  }
  return values;
}

// Exactly the given parameters, in their order.
std::vector<Weight> GivenWeights(onnx::Model& model, const GivenSetup& given, const std::vector<Weight>& found) {
  std::map<std::string_view, const Weight*> by_name;
  for (const Weight& weight : found) by_name.emplace(weight.name, &weight);
  const GraphIndex index(model.graph);
  std::vector<Weight> weights;
  for (const ParameterInfo& parameter : given.parameters) {
    const StoredTensor* tensor = index.Constant(parameter.name);
    if (tensor == nullptr) Fail(ErrorCode::kInvalidModel, "The model lacks the parameter \"", parameter.name, "\".");
    const auto known = by_name.find(parameter.name);
    Weight& weight = weights.emplace_back(Weight{parameter.name, Kind::kLearned, tensor->dims, tensor->data, {""}});
    if (known != by_name.end()) weight.modules = known->second->modules;
    if (known != by_name.end() && known->second->kind == Kind::kStatistic) weight.kind = Kind::kStatistic;
    weight.trainable = parameter.trainable;
    if (tensor->data.type() != DataType::kFloat32) {
      Fail(ErrorCode::kUnsupported, "The parameter \"", parameter.name, "\" is not a float tensor.");
    }
  }
  return weights;
}

void DropData(onnx::Model& model, const TrainingState& state) {
  for (onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const NamedConstant& constant : ConstantsOf(*graph)) {
      const auto found = state.tensors.find(constant.name);
      if (found == state.tensors.end() || !found->second.value.has_data()) continue;
      constant.tensor.data = Tensor::Placeholder(DataType::kFloat32, constant.tensor.dims);
    }
  }
}

// ONNX Runtime's checkpoints may hold constants that are no weights to us, and tensors that no graph reads.
void AdmitUnreadTensors(TrainingState& state, const TrainingState& saved, const onnx::Model& model, bool any) {
  std::optional<GraphIndex> index;
  for (const auto& [name, tensor] : saved.tensors) {
    if (state.tensors.contains(name) || !tensor.value.has_data()) continue;
    if (!index) index.emplace(model.graph);
    const StoredTensor* constant = index->Constant(name);
    if (any || (constant != nullptr && constant->data == tensor.value)) state.tensors[name].value = tensor.value;
  }
}

}  // namespace

TrainableModel::TrainableModel(onnx::Model model, TrainingOptions options)
    : options_(CheckOptions(std::move(options), model)) {
  const lowering::Registry& registry = *options_.registry;
  const std::optional<HeadOptions> head = ChooseHead(options_);
  if (!options_.given) Unmerge(model);
  if (head) MakeRoomForHead(model);
  const Names trained = TrainedValues(model, options_, head);
  Names wanted = NamesOf(model.graph.outputs);
  RefuseBlockers(model, registry, trained.empty() ? wanted : trained);
  if (head) std::erase(wanted, kHeadOutput);
  wanted.insert(wanted.end(), trained.begin(), trained.end());
  const NameSet needed = NeededNames(model.graph, wanted);

  edits_.lora = ChooseLora(model, options_);
  std::vector<Weight> weights = FindWeights(model, registry, trained);
  if (options_.given) {
    weights = GivenWeights(model, *options_.given, weights);
  } else {
    Trainable& choice = options_.trainable;
    if (choice.kind == Trainable::Kind::kDefault && !edits_.lora.empty()) choice.kind = Trainable::Kind::kNone;
    Names added = head ? Names{kHeadWeight, kHeadBias} : Names{};
    for (ParameterInfo& parameter : edits_.Parameters()) added.push_back(std::move(parameter.name));
    ChooseTrainable(weights, choice, model.graph, needed, added);
  }
  TrainingState fresh = TakeWeights(model, std::move(weights), needed);
  if (head) edits_.head = LayOutHead(model, registry, *head);
  AddNewWeights(fresh);

  for_training_ = for_inference_ = file_ = std::make_shared<onnx::Model>(std::move(model));
  if (!edits_.empty()) {
    auto edited = std::make_shared<onnx::Model>(*file_);
    edits_.ApplyTo(*edited, LoraForm::kTraining);
    for_training_ = for_inference_ = std::move(edited);
  } else if (options_.given && options_.given->eval_model) {
    auto eval_model = std::make_shared<onnx::Model>(*options_.given->eval_model);
    DropData(*eval_model, fresh);
    for_inference_ = file_ = std::move(eval_model);
    options_.given->eval_model = nullptr;
  }
  inputs_ = {ModelInputs(for_inference_->graph), ModelInputs(for_training_->graph)};
  for (const LossOptions& loss : options_.losses) {
    if (loss.type != LossType::kOutput) not_inputs_.push_back(loss.target);
    if (loss.type == LossType::kCausalLm) not_inputs_.emplace_back(kAttentionMask);
  }
  if (options_.losses.empty()) not_inputs_.push_back(LossOptions().target);
  Attach(std::move(fresh));
}

TrainingState TrainableModel::TakeWeights(onnx::Model& model, std::vector<Weight> weights, const NameSet& needed) {
  const TrainingState* saved = options_.checkpoint_state ? &options_.checkpoint_state->contents() : nullptr;
  TrainingState state;
  for (Weight& weight : weights) {
    const bool is_needed = options_.given || needed.contains(weight.name);
    const bool usual = is_needed && weight.kind != Kind::kConstant;
    if (!usual && !weight.trainable && (saved == nullptr || !saved->tensors.contains(weight.name))) continue;
    if (!weight.data.has_data()) {
      Fail(ErrorCode::kInvalidModel, "The tensor \"", weight.name,
           "\" has no data: the model's external data was not read.");
    }
    StateTensor& tensor = state.tensors[weight.name];
    tensor.trainable = weight.trainable;
    tensor.statistic = weight.kind == Kind::kStatistic;
    tensor.required = usual;
    // Artifacts have their weights in no model file, so a checkpoint can leave none out.
    if (!options_.given) tensor.file_hash = HashTensor(weight.data);
    tensor.edited = !tensor.file_hash;
    if (weight.kind == Kind::kQuantized) continue;
    tensor.value = std::move(weight.data);
    if (usual || weight.trainable) parameters_.push_back(weight.Describe());
    tensors_.push_back({weight.name});
  }
  DropData(model, state);
  if (saved != nullptr) AdmitUnreadTensors(state, *saved, model, options_.given.has_value());
  return state;
}

void TrainableModel::AddNewWeights(TrainingState& state) {
  const Feeds adopted = options_.adapter ? edits_.ValuesIn(options_.adapter->tensors()) : Feeds();
  std::vector<Tensor> values = edits_.InitialValues(options_.seed.value_or(0));
  auto value = values.begin();
  for (ParameterInfo& parameter : edits_.Parameters()) {
    const Tensor* given = FindTensor(adopted, parameter.name);
    StateTensor& tensor = state.tensors[parameter.name];
    tensor.value = given != nullptr ? WithLeadingRows(*value, *given) : *value;
    *value++ = {};
    tensor.trainable = true;
    tensors_.push_back({parameter.name});
    parameters_.push_back(std::move(parameter));
  }
  state.added = edits_.Settings();
}

void TrainableModel::Attach(TrainingState fresh) {
  // Training writes in place, so tensors that the file had merged, or that the caller still holds, are copied.
  const TrainingState* saved = options_.checkpoint_state ? &options_.checkpoint_state->contents() : nullptr;
  for (auto& [name, tensor] : fresh.tensors) {
    const bool replaced = saved != nullptr && saved->tensors.contains(name) && saved->tensors.at(name).value.has_data();
    if (!replaced && tensor.value.shares_data()) tensor.value = tensor.value.Clone();
  }
  fresh.complete = true;
  fresh.run.optimizer = options_.optimizer.type == OptimizerType::kSgd ? "sgd" : "adam";
  fresh.run.requested_rate = options_.optimizer.learning_rate;
  fresh.run.rate = options_.optimizer.learning_rate.value_or(kDefaultLearningRate);
  fresh.run.seed = options_.seed;

  NameSet listed;
  for (const ParameterInfo& parameter : parameters_) listed.insert(parameter.name);
  std::stable_partition(tensors_.begin(), tensors_.end(),
                        [&](const Bound& bound) { return listed.contains(bound.name); });
  checkpoint_state_ = JoinState(std::move(fresh), std::move(options_.checkpoint_state));
  lease_ = state().lease;
  for (Bound& bound : tensors_) bound.tensor = &state().tensors.at(bound.name);
  options_.trainable.patterns.clear();
  options_.lora.reset();
  options_.adapter = nullptr;
}

Feeds TrainableModel::InputsIn(const Feeds& feeds, bool training) const {
  Feeds own = feeds;
  const Feeds frozen = TakeFrozenFeeds(own);
  Feeds complete = inputs(training).Complete(own, not_inputs_);
  complete.insert(complete.end(), frozen.begin(), frozen.end());
  return complete;
}

Names TrainableModel::DefaultOutputs(bool training, bool with_own_loss, const Overlay* overlay) const {
  Names all = NamesOf((overlay != nullptr ? file() : edited(training)).graph.outputs);
  if (overlay != nullptr && overlay->edits.head) {
    std::erase(all, kHeadOutput);
    all.insert(all.begin(), kHeadOutput);
  }
  Names outputs = all;
  std::erase_if(outputs, [](const std::string& name) { return IsPresent(name); });
  for (const LossOptions& loss : options_.losses) {
    if (!with_own_loss && loss.type == LossType::kOutput) std::erase(outputs, OutputOf(loss, training));
  }
  return outputs.empty() ? all : outputs;
}

const std::string& TrainableModel::OutputOf(const LossOptions& loss, bool training) const {
  return loss.output.empty() ? edited(training).graph.outputs[0].name : loss.output;
}

Overlay TrainableModel::OverlayFor(const LoraAdapter* adapter) {
  constexpr const char* kPrefix = "ontrain.adapter.";
  Overlay overlay;
  if (adapter == nullptr) return overlay;
  Edits& edits = overlay.edits;
  if (!linear_layers_) linear_layers_ = FindLinearLayers(file().graph);
  edits.lora = MatchLoraLayers(*linear_layers_, adapter->layers().lora);
  edits.lora_prefix = kPrefix;
  edits.head = edits_.head;
  if (const std::optional<HeadOptions>& head = adapter->layers().head) {
    if (!adapter_head_ || adapter_head_->settings != *head)
      adapter_head_ = LayOutHead(file(), *options_.registry, *head);
    edits.head = adapter_head_;
    edits.head_prefix = kPrefix;
  }
  overlay.tensors = edits.ValuesIn(adapter->tensors());
  for (NamedTensor& tensor : overlay.tensors) tensor.name.insert(0, kPrefix);
  return overlay;
}

}  // namespace ontrain::training
