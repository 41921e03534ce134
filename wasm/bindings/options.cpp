#include "bindings/options.h"

#include <algorithm>
#include <climits>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "bindings/convert.h"
#include "formats/onnx_io.h"

namespace ontrain::bindings {
namespace {

void Assign(const val& value, bool& field) { field = value.as<bool>(); }
void Assign(const val& value, double& field) { field = value.as<double>(); }
void Assign(const val& value, int& field) {
  field = static_cast<int>(std::clamp<int64_t>(ToInt(value), INT_MIN, INT_MAX));
}
void Assign(const val& value, int64_t& field) { field = ToInt(value); }
void Assign(const val& value, uint64_t& field) { field = value.as<uint64_t>(); }
void Assign(const val& value, std::string& field) { field = ToString(value); }
void Assign(const val& value, std::vector<float>& field) {
  field = ToVector(value, [](const val& item) { return item.as<float>(); });
}
void Assign(const val& value, Shape& field) { field = ToShape(value); }
template <typename T>
void Assign(const val& value, std::optional<T>& field) {
  Assign(value, field.emplace());
}

template <typename T>
void Read(const val& value, T& field) {
  if (!value.isUndefined()) Assign(value, field);
}

// `field` may be optional.
template <typename T>
void ReadChoice(const val& value, T& field,
                std::initializer_list<std::pair<std::string_view, std::type_identity_t<T>>> choices) {
  if (value.isUndefined()) return;
  const std::string name = ToString(value);
  for (const auto& [spelling, choice] : choices) {
    if (spelling != name) continue;
    field = choice;
    return;
  }
  Fail(ErrorCode::kInvalidArgument, "\"", name, "\" is not one of the choices for its option.");
}

// Reads the fields of a loss or an optimizer. Those that it has not been asked for are the settings of its type, so
// the core learns of every one, and refuses any that it does not know.
class Fields {
 public:
  explicit Fields(const val& from) : from_(from), unread_(ToNames(val::global("Object").call<val>("keys", from))) {}

  val Take(const char* name) {
    std::erase(unread_, name);
    return from_[name];
  }

  [[nodiscard]] std::map<std::string, double> Rest() const {
    std::map<std::string, double> settings;
    for (const std::string& name : unread_) {
      const val value = from_[name];
      if (!value.isUndefined()) settings[name] = val::global("Number")(value).as<double>();
    }
    return settings;
  }

 private:
  val from_;
  Names unread_;
};

LossOptions ToLoss(const val& from) {
  Fields fields(from);
  LossOptions loss;
  Read(fields.Take("type"), loss.name);
  ReadChoice(fields.Take("reduction"), loss.reduction, {{"mean", LossReduction::kMean}, {"sum", LossReduction::kSum}});
  Read(fields.Take("output"), loss.output);
  Read(fields.Take("target"), loss.target);
  Read(fields.Take("weight"), loss.weight);
  Read(fields.Take("axis"), loss.axis);
  Read(fields.Take("ignoreIndex"), loss.ignore_index);
  Read(fields.Take("labelSmoothing"), loss.label_smoothing);
  Read(fields.Take("classWeights"), loss.class_weights);
  ReadChoice(fields.Take("takes"), loss.takes,
             {{"logits", Scores::kLogits}, {"probabilities", Scores::kProbabilities}});
  Read(fields.Take("sampleWeight"), loss.sample_weight);
  Read(fields.Take("posWeight"), loss.pos_weight);
  if (const val graph = fields.Take("graph"); !graph.isUndefined()) {
    loss.expression = std::make_shared<const onnx::Model>(onnx::ReadModel(ToTensor(graph).bytes()));
  }
  loss.settings = fields.Rest();
  return loss;
}

// From a string or a RegExp.
Pattern ToPattern(const val& pattern) {
  if (pattern.isString()) return {.text = ToString(pattern)};
  // Unlike RegExp.test, String.search keeps no state between calls.
  const auto matches = [pattern](std::string_view name) {
    return val(std::string(name)).call<int>("search", pattern) >= 0;
  };
  return {.text = pattern.call<std::string>("toString"), .predicate = matches};
}

ParameterGroup ToGroup(const val& from) {
  ParameterGroup group{.biases_and_norms = from["match"].isString()};
  if (!group.biases_and_norms) group.match = ToVector(from["match"], ToPattern);
  Read(from["rateScale"], group.rate_scale);
  Read(from["weightDecay"], group.weight_decay);
  return group;
}

OptimizerOptions ToOptimizer(const val& from) {
  Fields fields(from);
  OptimizerOptions optimizer;
  Read(fields.Take("type"), optimizer.name);
  Read(fields.Take("learningRate"), optimizer.learning_rate);
  Read(fields.Take("weightDecay"), optimizer.weight_decay);
  Read(fields.Take("maxGradNorm"), optimizer.max_grad_norm);
  Read(fields.Take("ema"), optimizer.ema);
  Read(fields.Take("sparse"), optimizer.sparse);
  Read(fields.Take("proximal"), optimizer.proximal);
  if (const val groups = fields.Take("groups"); !groups.isUndefined()) optimizer.groups = ToVector(groups, ToGroup);
  optimizer.settings = fields.Rest();
  return optimizer;
}

// Where a head or an embedding reads.
template <typename Options>
Options ToPlace(const val& from) {
  using enum Pooling;
  Options options;
  Read(from["from"], options.from);
  Read(from["axis"], options.axis);
  ReadChoice(from["pool"], options.pool, {{"first", kFirst}, {"mean", kMean}, {"last", kLast}, {"none", kNone}});
  return options;
}

HeadOptions ToHead(const val& from) {
  auto head = ToPlace<HeadOptions>(from);
  if (const val classes = from["classes"]; classes.isArray()) {
    head.class_names = ToNames(classes);
  } else {
    Read(classes, head.classes);
  }
  ReadChoice(from["type"], head.type, {{"span", HeadType::kSpan}});
  Read(from["hidden"], head.hidden);
  Read(from["dropout"], head.dropout);
  return head;
}

EmbeddingOptions ToEmbedding(const val& from) {
  auto embedding = ToPlace<EmbeddingOptions>(from);
  Read(from["normalize"], embedding.normalize);
  return embedding;
}

InputChoices ToInputChoices(const val& from) {
  using enum InputRole;
  InputChoices choices;
  for (const std::string& name : ToNames(val::global("Object").call<val>("keys", from))) {
    const val given = from[name];
    InputOptions& input = choices[name];
    ReadChoice(
        given["role"], input.role,
        {{"plain", kPlain}, {"mask", kMask}, {"tokenTypes", kTokenTypes}, {"positions", kPositions}, {"past", kPast}});
    const val axis = given["batchAxis"];
    input.batch_axis = axis.isNull() ? InputOptions::kNoBatchAxis : ToOptional(axis, ToInt);
  }
  return choices;
}

LoraOptions ToLora(const val& from) {
  LoraOptions lora{.open = {.targets = from["targets"].isUndefined(),
                            .rank = from["rank"].isUndefined(),
                            .dropout = from["dropout"].isUndefined()}};
  if (!lora.open.targets) lora.targets = ToVector(from["targets"], ToPattern);
  Read(from["rank"], lora.rank);
  Read(from["alpha"], lora.alpha);
  Read(from["dropout"], lora.dropout);
  return lora;
}

TrainInfo ToTrainInfo(const val& from) {
  TrainInfo info;
  Read(from["learningRate"], info.learning_rate);
  Read(from["lossInfo"]["loss"], info.loss);
  Read(from["lossInfo"]["reductionType"], info.reduction_type);
  Read(from["opt"], info.opt);
  Read(from["numOfTrainableOps"], info.num_of_trainable_ops);
  return info;
}

}  // namespace

Trainable ToTrainable(const val& from) {
  using enum Trainable::Kind;
  if (from.isArray()) return {.kind = kPatterns, .patterns = ToVector(from, ToPattern)};
  if (from.isString()) return {.kind = ToString(from) == "all" ? kAll : kNone};
  return {.kind = kLastOps, .last_ops = ToInt(from["lastOps"])};
}

bool WantsCurrentWeights(const val& options) { return !options["weights"].isUndefined(); }

TrainingOptions ToTrainingOptions(const val& from) {
  TrainingOptions options;
  if (const val losses = from["loss"]; !losses.isUndefined()) options.losses = ToVector(losses, ToLoss);
  options.optimizer = ToOptional(from["optimizer"], ToOptimizer).value_or(OptimizerOptions{});
  options.trainable = ToOptional(from["trainable"], ToTrainable).value_or(Trainable{});
  if (const val frozen = from["frozen"]; !frozen.isUndefined()) options.frozen = ToVector(frozen, ToPattern);
  options.inputs = ToOptional(from["inputs"], ToInputChoices).value_or(InputChoices());
  options.train_info = ToOptional(from["trainInfo"], ToTrainInfo);
  options.head = ToOptional(from["head"], ToHead);
  options.embedding = ToOptional(from["embedding"], ToEmbedding);
  options.lora = ToOptional(from["lora"], ToLora);
  ReadChoice(from["batchNorm"], options.freeze_batch_norm, {{"auto", false}, {"frozen", true}});
  Read(from["dropout"], options.dropout);
  if (const val recompute = from["recompute"]; !recompute.isUndefined() && !recompute.isString()) {
    Read(recompute, options.recompute);
    options.recompute_if_needed = false;
  }
  Read(from["seed"], options.seed);
  return options;
}

ExportOptions ToExportOptions(const val& from) {
  using enum LoraExport;
  ExportOptions options{.outputs = ToOptional(from["outputs"], ToNames), .current_weights = WantsCurrentWeights(from)};
  ReadChoice(from["lora"], options.lora, {{"merge", kMerge}, {"keep", kKeep}, {"inputs", kInputs}});
  ReadChoice(from["quantize"], options.quantize, {{"q8", QuantizedExport::kQ8}, {"q4", QuantizedExport::kQ4}});
  options.class_names = ToOptional(from["classes"], ToNames).value_or(Names());
  Read(from["maxFileBytes"], options.max_file_bytes);
  ReadChoice(from["half"], options.half, {{"encoder", ModelHalf::kEncoder}, {"decoder", ModelHalf::kDecoder}});
  return options;
}

}  // namespace ontrain::bindings
