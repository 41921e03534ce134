#include "training/step/draft.h"

#include <utility>

#include "backend/host.h"
#include "base/error.h"
#include "base/random.h"
#include "compiler/recognize.h"
#include "graph/ops.h"
#include "onnx/graph_tools.h"

namespace ontrain::training {
namespace {

void RequireInputs(const onnx::Model& model, const ModelInputs& declared, const lowering::Bindings& given,
                   const Names& wanted) {
  Names missing;
  for (const ModelInputs::Input& input : declared.all()) {
    if (!given.contains(input.name) && !input.has_default) missing.push_back(input.name);
  }
  if (missing.empty()) return;
  const NameSet needed = NeededNames(model.graph, wanted);
  std::erase_if(missing, [&](const std::string& name) { return !needed.contains(name); });
  // A mask, positions and the like would be filled in, given the tokens.
  if (const auto* lead = declared.Lead(); lead != nullptr && Contains(missing, lead->name)) {
    std::erase_if(missing, [&](const auto& name) { return declared.Find(name)->role != ModelInputs::Role::kPlain; });
  }
  if (missing.empty()) return;
  Fail(ErrorCode::kInvalidArgument, "The feeds lack the input", missing.size() > 1 ? "s " : " ", Quoted(missing), ".");
}

std::string DescribeShapes(const ModelInputs& declared, const lowering::Bindings& given) {
  std::string text;
  for (const ModelInputs::Input& input : declared.all()) {
    const auto found = given.find(input.name);
    if (found == given.end() || input.role == ModelInputs::Role::kPast) continue;
    text += Text(text.empty() ? " The inputs were " : ", ", "\"", input.name, "\" ", found->second.shape());
  }
  return text.empty() ? text : text + ".";
}

}  // namespace

Draft::Draft(const TrainingSpec& spec, const Weights<backend::Handle>& stored, const Pass& pass)
    : PlanBuilder(backend::EvaluateOnHost), spec_(spec), form_(spec.form(pass.training)), probed_(pass.probed) {
  for (const auto& [name, tensor] : pass.feeds) {
    feeds_.emplace(name, Feed(name, tensor));
    is_estimate_ = is_estimate_ || !tensor.has_data();
  }
  for (const auto& [name, weight] : spec.weights) {
    if (weight.quantized) continue;
    const backend::Handle& tensor = stored.tensors.at(name).value;
    const DataType type = tensor && IsHalf(tensor->type()) ? tensor->type() : DataType::kFloat32;
    const Value value = weights_[name] = Widen(Input({Slot::Role::kWeight, name, type, weight.dims}));
    if (pass.training && weight.trainable) trainable_.insert(value.id());
  }
  if (pass.overlay != nullptr) {
    pass.overlay->edits.ApplyTo(overlaid_.emplace(*spec.file), LoraForm::kInference);
    for (const auto& [name, tensor] : pass.overlay->tensors)
      weights_.emplace(name, Argument(name, DataType::kFloat32, tensor.shape()));
  }

  using Layers = NormalizationPolicy::Layers;
  options_.registry = spec.registry.get();
  options_.rewrite = Recognize;
  if (const auto* positions = form_.inputs.Find(InputRole::kPositions)) options_.positions_input = positions->name;
  options_.random_key = Argument(kRandomKey, DataType::kInt64, {2});
  options_.training = pass.training;
  if (pass.training && spec.dropout) options_.dropout_key = options_.random_key;
  if (pass.training && spec.batch_norm.layers != Layers::kNone) {
    options_.uses_batch_statistics = [this](const onnx::Node&, Value scale) {
      return spec_.batch_norm.layers == Layers::kAll || Trains(scale);
    };
  }
}

lowering::Bindings Draft::Inputs(std::string_view prefix) const {
  lowering::Bindings inputs;
  for (const auto& [name, value] : feeds_) {
    if (name.starts_with(prefix)) inputs.emplace(name.substr(prefix.size()), value);
  }
  return inputs;
}

std::vector<Value> Draft::ApplyModel(const onnx::Model& model, const lowering::Bindings& inputs,
                                     lowering::Bindings weights, const Names& wanted,
                                     const lowering::Options& options) {
  for (const std::string& name : wanted) RequireValue(model.graph, name, "The list of outputs");
  RequireInputs(model, form_.inputs, inputs, wanted);
  for (const auto& [name, value] : inputs) weights[name] = value;
  try {
    lowering::Lowered lowered = lowering::Lower(graph(), model, weights, wanted, options);
    measured_.insert(measured_.end(), lowered.batch_statistics.begin(), lowered.batch_statistics.end());
    return std::move(lowered.values);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Fail(error.code(), error.what(), DescribeShapes(form_.inputs, inputs));
  }
}

std::vector<Value> Draft::Apply(const lowering::Bindings& inputs, const Names& wanted, uint64_t stream) {
  options_.dropout_stream = stream;
  return ApplyModel(model(), inputs, weights_, wanted, options_);
}

std::vector<Value> Draft::ApplyReference(const lowering::Bindings& inputs, const Names& wanted) {
  onnx::Model reference = *spec_.file;
  Edits{.head = spec_.edits.head, .embedding = spec_.edits.embedding}.ApplyTo(reference, LoraForm::kInference);
  const auto detached = [](lowering::Bindings values) {
    for (auto& [name, value] : values) value = Detach(value);
    return values;
  };
  lowering::Options options = options_;
  options.training = false;
  options.dropout_key = {};
  options.uses_batch_statistics = nullptr;
  return ApplyModel(reference, detached(inputs), detached(weights_), wanted, options);
}

std::vector<Value> Draft::Lower(const onnx::Model& other, const lowering::Bindings& bindings, const Names& wanted) {
  lowering::Options options = options_;
  options.dropout_stream = MixKey(0, "not the model");
  options.positions_input.clear();
  return lowering::Lower(graph(), other, bindings, wanted, options).values;
}

int64_t Draft::BatchSize(const lowering::Bindings& inputs) const {
  const ModelInputs::Input* lead = form_.inputs.Lead();
  const auto found = lead != nullptr ? inputs.find(lead->name) : inputs.end();
  const int axis = lead != nullptr ? lead->batch_axis.value_or(0) : 0;
  return found != inputs.end() && found->second.rank() > axis ? found->second.dim(axis) : 1;
}

bool Draft::DependsOnTrainable(Value value) const {
  std::unordered_set<int> seen;
  for (std::vector<Value> pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!next || !next.is_float() || next.node().op == Op::kDetach || !seen.insert(next.id()).second) continue;
    if (trainable_.contains(next.id())) return true;
    pending.insert(pending.end(), next.node().inputs.begin(), next.node().inputs.end());
  }
  return false;
}

// Moves the staged copy of each running average towards what this pass measures, unless any of that is not finite.
void Draft::StageStatistics() {
  struct Average {
    Value before;
    Value after;
  };
  ByName<Average> averages;
  std::vector<Value> measurements;
  graph().BeginOrigin("BatchNorm's running averages");
  for (const lowering::BatchStatistics& layer : measured_) {
    const auto add = [&](const std::string& name, Value measurement, double correction) {
      const auto weight = spec_.weights.find(name);
      if (weight == spec_.weights.end() || !weight->second.statistic ||
          ElementCount(weight->second.dims) != measurement.size())
        return;
      auto& [before, after] = averages[name];
      if (!before)
        after = before = Input({Slot::Role::kStagedStatistic, name, DataType::kFloat32, weight->second.dims});
      after = (after * layer.momentum) + (Reshape(measurement, before.shape()) * ((1.0 - layer.momentum) * correction));
      measurements.push_back(measurement);
    };
    const auto count = static_cast<double>(layer.count);
    add(layer.running_mean, layer.mean, 1);
    add(layer.running_variance, layer.variance, spec_.batch_norm.biased_variance ? 1 : count / (count - 1));
  }
  if (measurements.empty()) return;
  const Value finite = Equal(SumAll(Concat(measurements, 0) * 0), graph().Float(0));
  for (const auto& [name, average] : averages) Store(average.before, Select(finite, average.after, average.before));
}

Plan Draft::Finish(PlanLimits limits, bool recompute) {
  if (!probed_) StageStatistics();
  for (const ParameterInfo& parameter : spec_.parameters) {
    const Value weight = weights_.at(parameter.name);
    if (!Trains(weight)) continue;
    if (probed_) {
      OutputGradient(parameter.name, weight);
    } else {
      const ByRows usual = spec_.optimizer.NeedsGradientToMove(parameter.name) ? ByRows::kIfFew : ByRows::kNever;
      Accumulate(parameter.name, weight, spec_.optimizer.sparse ? ByRows::kAlways : usual);
    }
  }
  return Compile({.recompute = recompute, .limits = std::move(limits), .probed = probed_});
}

}  // namespace ontrain::training
