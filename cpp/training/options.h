#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "training/values.h"

// What a TrainingSession is told. Values are checked when it is created.
namespace ontrain {

class CheckpointState;
class LoraAdapter;

namespace backend {
class Backend;
}  // namespace backend

namespace lowering {
class Registry;
}  // namespace lowering
namespace onnx {
struct Model;
}  // namespace onnx
namespace training {
class Objective;
}  // namespace training

// Chooses parameters or layers, by name or by module.
struct Pattern {
  // A whole name, or a whole run of its parts between "." and "/". With a predicate, only what messages show.
  std::string text;
  // Called only while the session is created.
  std::function<bool(std::string_view)> predicate = nullptr;
};

enum class LossType : uint8_t {
  kCrossEntropy,
  kCausalLm,
  kMse,
  kL1,
  kHuber,
  kBceWithLogits,
  // The model computes its own loss: the mean of `output`.
  kOutput,
};

enum class LossReduction : uint8_t { kMean, kSum };

enum class Scores : uint8_t { kLogits, kProbabilities };

struct LossOptions {
  LossType type = LossType::kCrossEntropy;
  // Empty for the first float output.
  std::string output{};
  // Also for distillation, whose target the TypeScript API calls "teacher".
  std::string target = "labels";
  double weight = 1;
  LossReduction reduction = LossReduction::kMean;
  // Of the classes. By default the last up to rank 3, else 1.
  std::optional<int64_t> axis{};
  int64_t ignore_index = -100;
  double label_smoothing = 0;
  std::vector<float> class_weights{};
  double delta = 1;
  // Samsung ONE's arithmetic: the reduction is over samples, each of which averages its squared errors or sums its
  // cross-entropies, and probabilities from a final Softmax count as at least 1e-20.
  bool per_sample = false;
  // In place of `type`: any loss by its name in the TypeScript API, with those of its settings that have no field here.
  std::string name{};
  std::map<std::string, double> settings{};
  // What the output holds, for the cross-entropies. By default, what the nodes before it show.
  std::optional<Scores> takes{};
  // The name of a feed with a weight for each example. A mean then divides by the sum of the weights.
  std::string sample_weight{};
  // Multiplies bceWithLogits's loss of positive targets: one number, or one for each class.
  std::vector<float> pos_weight{};
  // With the name "expression": the graph that computes the loss. See losses/expression.h.
  std::shared_ptr<const onnx::Model> expression{};
};

enum class OptimizerType : uint8_t { kAdamW, kAdam, kSgd };

// Settings for some of the parameters. A parameter takes each from the first group that matches it and has it.
struct ParameterGroup {
  std::vector<Pattern> match{};
  // Also matches biases, the scales and shifts of norms, and other vectors that are no layer's matrix.
  bool biases_and_norms = false;
  // Multiplies the learning rate.
  std::optional<double> rate_scale{};
  std::optional<double> weight_decay{};
};

struct OptimizerOptions {
  OptimizerType type = OptimizerType::kAdamW;
  // By default the rate that a checkpoint restores, else 1e-3.
  std::optional<double> learning_rate{};
  // By default 0.01 for AdamW, else 0.
  std::optional<double> weight_decay{};
  std::optional<double> max_grad_norm{};
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double momentum = 0;
  bool nesterov = false;
  // ONNX Runtime's adam_mode 1, which is also Samsung ONE's Adam: epsilon is added before the bias correction, and the
  // weights decay after the update.
  bool late_decay = false;
  bool correct_bias = true;
  // In place of `type`: any optimizer by its name in the TypeScript API, with those of its settings that have no field
  // here, such as {.name = "sgd", .settings = {{"momentum", 0.9}}}. A flag is 0 or 1.
  std::string name{};
  std::map<std::string, double> settings{};
  std::vector<ParameterGroup> groups{};
  // The decay of a moving average of the trainable weights, which inference and exports then use.
  std::optional<double> ema{};
  // The rows of an embedding table that a step does not look up are left alone, with their moments.
  bool sparse = false;
  // Adds this times (w - w as last set from outside) to each gradient, as FedProx does.
  double proximal = 0;
};

struct Trainable {
  enum class Kind : uint8_t {
    // kAll, or kNone with LoRA.
    kDefault,
    kAll,
    kNone,
    kPatterns,
    // The weights of the last operations of the main graph, counting those without weights too.
    kLastOps,
  };

  Kind kind = Kind::kDefault;
  std::vector<Pattern> patterns{};
  int64_t last_ops = 0;
};

enum class Pooling : uint8_t { kDefault, kFirst, kMean, kLast, kNone };

enum class HeadType : uint8_t {
  kClasses,
  // Scores each position as the start and as the end of an answer.
  kSpan,
};

struct HeadOptions {
  bool operator==(const HeadOptions&) const = default;

  // May be left at 0 beside `class_names`, and for a span.
  int64_t classes = 0;
  // Empty for the input of the model's classifier, or else its first float output.
  std::string from{};
  Pooling pool = Pooling::kDefault;
  // The axis of the features: 1 or -1. By default, as the layers around `from` have it.
  std::optional<int64_t> axis{};
  // The input that masks positions. Empty for the one that has that role.
  std::string mask{};
  HeadType type = HeadType::kClasses;
  // The sizes of linear layers before the last, each with a ReLU. By default none.
  std::optional<Shape> hidden{};
  // Of the input of each linear layer. By default 0.
  std::optional<double> dropout{};
  Names class_names{};
};

// One vector for each example. The fields mean what a head's do.
struct EmbeddingOptions {
  bool operator==(const EmbeddingOptions&) const = default;

  std::string from{};
  Pooling pool = Pooling::kDefault;
  std::optional<int64_t> axis{};
  // Whether its length is 1. By default true.
  std::optional<bool> normalize{};
};

enum class InputRole : uint8_t {
  kPlain,
  kMask,
  kTokenTypes,
  kPositions,
  kPast,
  kCacheSwitch,
  kLogitsToKeep,
  kCachePositions
};

// What is left out is worked out from the model.
struct InputOptions {
  static constexpr int64_t kNoBatchAxis = -1;

  std::optional<InputRole> role{};
  std::optional<int64_t> batch_axis{};
};

// By the name of an input or, for its batch axis, of a target.
using InputChoices = std::map<std::string, InputOptions>;

struct LoraOptions {
  // None for every linear layer but the output projection and the head.
  std::vector<Pattern> targets{};
  int64_t rank = 8;
  // By default the checkpoint's, or else the rank.
  std::optional<double> alpha{};
  double dropout = 0;
  // The fields above that are only defaults, and give way to the checkpoint's settings.
  struct Open {
    bool targets = false;
    bool rank = false;
    bool dropout = false;
  } open{};
};

// Samsung ONE's configuration, with its enum values and defaults. Its batch size concerns only the caller's loop.
struct TrainInfo {
  static constexpr int kMeanSquaredError = 1;
  static constexpr int kCategoricalCrossEntropy = 2;
  static constexpr int kSumOverBatchSize = 1;
  static constexpr int kSum = 2;
  static constexpr int kSgd = 1;
  static constexpr int kAdam = 2;
  static constexpr int kAllOps = -1;

  double learning_rate = 1e-3;
  // Of every output. The first one's target is "labels", and that of any other output "NAME" is "NAME_labels".
  int loss = kMeanSquaredError;
  int reduction_type = kSumOverBatchSize;
  int opt = kSgd;
  int num_of_trainable_ops = 0;
};

// For a model that comes with its training set-up, as ONNX Runtime's artifacts do.
struct GivenSetup {
  // Exactly these initializers are the parameters, in this order. Only `name` and `trainable` count.
  std::vector<ParameterInfo> parameters{};
  // For all but training passes, if not the model itself. Its parameters have the same names.
  std::shared_ptr<const onnx::Model> eval_model{};
  // Every BatchNormalization uses batch statistics in training, and its running variance follows the biased estimate.
  bool ort_batch_norm = false;
};

struct TrainingOptions {
  // None: only Predict, Generate, Forward and Backward work.
  std::vector<LossOptions> losses{};
  OptimizerOptions optimizer{};
  Trainable trainable{};
  // Replaces the three above.
  std::optional<TrainInfo> train_info{};

  std::optional<HeadOptions> head{};
  // Fresh LoRA weights, or a copy of an adapter's to go on training. At most one of the two.
  std::optional<LoraOptions> lora{};
  std::shared_ptr<const LoraAdapter> adapter{};

  // False: a BatchNormalization whose scale is trainable uses batch statistics in training.
  bool freeze_batch_norm = false;
  bool dropout = true;
  // Computes activations again in the backward half: always, or else for the steps that would not fit otherwise.
  bool recompute = false;
  bool recompute_if_needed = true;

  // Its tensors replace the model's, and training changes it; but if a session with other settings is using it, it is
  // copied. It fills in the head and LoRA settings that are left open, and one that contradicts it is refused.
  std::shared_ptr<CheckpointState> checkpoint_state{};
  // For new weights and Dropout. By default what SetSeed set, else a random one. A resumed run keeps its own.
  std::optional<uint64_t> seed{};

  // By default the standard operators.
  std::shared_ptr<const lowering::Registry> registry{};
  // Replaces `trainable`, and excludes a head, an embedding and LoRA.
  std::optional<GivenSetup> given{};
  // In place of `losses`, for a loss that is not a function of one run of the model: see losses/objective.h.
  std::shared_ptr<const training::Objective> objective{};

  // Taken out of whatever else would train.
  std::vector<Pattern> frozen{};
  InputChoices inputs{};
  // Where it computes. By default where its `checkpoint_state` is, and else on the CPU.
  std::shared_ptr<backend::Backend> backend{};
  // Adds the output "embedding".
  std::optional<EmbeddingOptions> embedding{};
  // It takes `backend` only if that suits the model, and else the CPU. ModelDescription::backend_reason says why.
  bool backend_is_optional = false;
};

// For sessions that are created afterwards.
void SetSeed(uint64_t seed);

}  // namespace ontrain
