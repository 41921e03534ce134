#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "cpu/executable.h"
#include "formats/onnx.h"
#include "formats/stream.h"
#include "training/artifacts.h"
#include "training/checkpoint_state.h"
#include "training/generation.h"
#include "training/options.h"
#include "training/values.h"

namespace ontrain {

struct TrainStepOptions {
  Names outputs{};
  // For one batch of a group: CountTargets summed over the group, which then has the gradient of one large batch.
  // The loss that comes back is this batch's share of the group's.
  std::vector<double> target_totals{};
};

struct PredictOptions {
  // By default every output but the `present.*` of a decoder.
  std::optional<Names> outputs{};
  // By default the session's own LoRA weights; null for the base model.
  std::optional<std::shared_ptr<const LoraAdapter>> adapter{};
};

enum class LoraExport : uint8_t { kMerge, kKeep, kInputs };

struct ExportOptions {
  // Any values of the graph; by default its outputs.
  std::optional<Names> outputs{};
  LoraExport lora = LoraExport::kMerge;
};

// Trains a plain ONNX model. A call that fails, by Error or std::bad_alloc, leaves the weights as they were and the
// session usable. Not for several threads at once.
class TrainingSession {
 public:
  // Takes over the model's tensors. Move it in: those that something else still holds are copied.
  TrainingSession(onnx::Model model, TrainingOptions options);
  // Reads external data from beside the file.
  TrainingSession(const std::string& model_path, TrainingOptions options);
  TrainingSession(ByteSpan model_bytes, TrainingOptions options);
  // From ONNX Runtime's artifacts, with its arithmetic. A path that is empty stands for no model.
  explicit TrainingSession(Artifacts artifacts);
  TrainingSession(std::shared_ptr<CheckpointState> checkpoint_state, const std::string& train_model_path,
                  const std::string& eval_model_path = "", const std::string& optimizer_model_path = "");
  TrainingSession(const TrainingSession&) = delete;
  TrainingSession& operator=(const TrainingSession&) = delete;
  ~TrainingSession();

  // Training.

  // Forward and backward: adds to the gradients.
  StepResult TrainStep(const Feeds& feeds, const TrainStepOptions& options = {});
  // Fails with kNonFinite, changing nothing, on a non-finite gradient.
  void OptimizerStep();
  void LazyResetGrad();
  // One whole step over batches that count as one large batch; gives its loss. If it fails, as with kNonFinite on a
  // non-finite loss, its gradients, BatchNorm updates and random numbers are discarded.
  double Step(std::span<const Feeds> batches);
  double Step(const Feeds& feeds) { return Step({&feeds, 1}); }
  // What each loss divides by for these feeds.
  std::vector<double> CountTargets(const Feeds& feeds);
  // Whether most of the model is a backbone that training does not change, and that backbone's outputs. Added to the
  // feeds of a later call, they take its place.
  [[nodiscard]] bool HasFrozenPart() const;
  Feeds RunFrozenPart(const Feeds& feeds);

  // A training pass in two halves. Backward adds to the gradients, and gives those of the inputs that it is asked for.
  std::vector<NamedTensor> Forward(const Feeds& feeds);
  std::vector<NamedTensor> Backward(const std::vector<NamedTensor>& output_gradients, const Names& inputs = {});

  // Inference.

  StepResult EvalStep(const Feeds& feeds, const std::optional<Names>& outputs = std::nullopt);
  EvaluationSums Evaluate(const Feeds& feeds);
  std::vector<NamedTensor> Predict(const Feeds& feeds, const PredictOptions& options = {});
  // The new tokens of a decoder: all at once, or one by one.
  std::vector<int64_t> Generate(std::vector<int64_t> prompt, GenerateOptions options);
  std::unique_ptr<Generation> StartGeneration(std::vector<int64_t> prompt, GenerateOptions options);

  // The optimizer.

  void SetLearningRate(double rate);
  [[nodiscard]] double GetLearningRate() const;
  void ResetOptimizer();
  void RegisterLinearLRScheduler(int64_t warmup_steps, int64_t total_steps, double initial_rate);
  void RegisterCosineLRScheduler(int64_t warmup_steps, int64_t total_steps, double initial_rate);
  void SchedulerStep();
  // Whether a schedule has reached its end, so that the rate is zero for good.
  [[nodiscard]] bool ScheduleHasEnded() const;

  // Weights.

  // In flat-buffer order. BatchNorm statistics are among those that are not trainable.
  [[nodiscard]] const std::vector<ParameterInfo>& Parameters() const;
  [[nodiscard]] Tensor GetGradient(const std::string& name) const;
  [[nodiscard]] int64_t GetParametersSize(bool only_trainable = true) const;
  [[nodiscard]] Tensor ToBuffer(bool only_trainable = true) const;
  // Without `only_trainable`, the length tells.
  void FromBuffer(std::span<const float> buffer, std::optional<bool> only_trainable = std::nullopt);

  // Saving and resuming.

  [[nodiscard]] const std::shared_ptr<CheckpointState>& checkpoint_state() const;
  // Resumes from `saved` in place, taking over its tensors and emptying it: all of it, or nothing. Its properties join
  // the live ones. A schedule that the session has and `saved` has not is kept, at the restored step.
  void Restore(CheckpointState& saved);
  [[nodiscard]] Fingerprints GetFingerprints() const;
  // The encoder shares the weights: read it to its end before anything changes them.
  [[nodiscard]] Encoder ExportModelForInferencing(const ExportOptions& options = {}) const;
  void ExportModelForInferencing(const std::string& path, const ExportOptions& options = {}) const;
  // A copy of the LoRA weights, and of a new head's.
  [[nodiscard]] std::shared_ptr<LoraAdapter> ExportAdapter() const;

  // About the model.

  // With `training`, what TrainStep takes and can give: the targets come last. Otherwise, those of Predict, or of
  // the eval model among artifacts.
  // Past inputs and `present.*` outputs, which callers need not know of, are left out.
  [[nodiscard]] Names InputNames(bool training) const;
  [[nodiscard]] Names OutputNames(bool training) const;
  // The batch size, if the model's inputs fix it.
  [[nodiscard]] std::optional<int64_t> FixedBatchSize() const;
  [[nodiscard]] uint64_t seed() const;
  // For a training step. Only the feeds' names and shapes count, and targets may be left out.
  MemoryEstimate EstimateMemory(const Feeds& placeholders);
  // The kernels of a step, the optimizer's included. Changes nothing.
  std::vector<cpu::KernelTiming> Profile(const Feeds& feeds);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ontrain
