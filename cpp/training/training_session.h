#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/pending.h"
#include "base/tensor.h"
#include "formats/onnx_io.h"
#include "formats/stream.h"
#include "training/artifacts.h"
#include "training/checkpoint_state.h"
#include "training/description.h"
#include "training/generation.h"
#include "training/metrics.h"
#include "training/model/encoder_decoder.h"
#include "training/options.h"
#include "training/values.h"

namespace ontrain {

using backend::KernelTiming;
namespace cpu {
// The name that programs written for ontrain 0.1.0 know it by.
using backend::KernelTiming;
}  // namespace cpu

struct TrainStepOptions {
  Names outputs{};
  // For one batch of a group: CountTargets summed over the group, which then has the gradient of one large batch.
  // The loss that comes back is this batch's share of the group's.
  std::vector<double> target_totals{};
  // The pass is no part of a run that is under way: it moves neither BatchNorm's averages nor the random state.
  bool aside = false;
};

struct PredictOptions {
  // By default every output but the `present.*` of a decoder.
  std::optional<Names> outputs{};
  // By default the session's own LoRA weights; null for the base model.
  std::optional<std::shared_ptr<const LoraAdapter>> adapter{};
  // The weights themselves, where the optimizer keeps their average.
  bool current_weights = false;
  // For Classify: what to call the first classes, if the session has no names of its own.
  Names class_names{};
};

struct EvaluateOptions {
  // Those for which to note EvaluationSums::observations: see metrics.h.
  Names metrics{};
  // As in PredictOptions.
  bool current_weights = false;
};

enum class LoraExport : uint8_t { kMerge, kKeep, kInputs };
// Linear layers in 8 bits, with the embeddings, or in 4 bits, as ONNX Runtime's quantizers store them.
enum class QuantizedExport : uint8_t { kNone, kQ8, kQ4 };

struct ExportOptions {
  // A little less than 2 GiB, which is what browsers put in one buffer.
  static constexpr int64_t kUsualFileBytes = int64_t{2044} << 20;

  // Any values of the graph; by default its outputs.
  std::optional<Names> outputs{};
  LoraExport lora = LoraExport::kMerge;
  // As in PredictOptions.
  bool current_weights = false;
  QuantizedExport quantize = QuantizedExport::kNone;
  // Of a model from JoinEncoderAndDecoder. By default, the whole.
  std::optional<ModelHalf> half{};
  // If the session has no names of its own. The file keeps them if they are those of all its classes.
  Names class_names{};
  // For ExportModelFiles: past this, tensors go into external files of at most this size.
  int64_t max_file_bytes = kUsualFileBytes;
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
  StepResult TrainStep(const Feeds& feeds, const TrainStepOptions& options = {}) {
    return BeginTrainStep(feeds, options).Finish();
  }
  // Fails with kNonFinite, changing nothing, on a non-finite gradient.
  void OptimizerStep();
  void LazyResetGrad();
  // One whole step over batches that count as one large batch; gives its loss. If it fails, as with kNonFinite on a
  // non-finite loss, its gradients, BatchNorm updates and random numbers are discarded.
  double Step(std::span<const Feeds> batches, const StepOptions& options = {});
  double Step(const Feeds& feeds) { return Step({&feeds, 1}); }
  // Whether the latest Step had any target that is not ignored. If not, its loss of zero says nothing.
  [[nodiscard]] bool StepCountedTargets() const;
  // What each loss divides by for these feeds.
  std::vector<double> CountTargets(const Feeds& feeds);
  // Whether most of the model is a backbone that training does not change, and that backbone's outputs. Added to the
  // feeds of a later call, they take its place.
  [[nodiscard]] bool HasFrozenPart() const;
  Feeds RunFrozenPart(const Feeds& feeds) { return BeginRunFrozenPart(feeds).Finish(); }
  // Whether computing those outputs for such a batch costs more than keeping them. It goes by the shapes alone.
  bool IsFrozenPartCostly(const Feeds& feeds);

  // A training pass in two halves. Backward adds to the gradients, and gives those of the inputs that it is asked for.
  // `aside` is as in TrainStepOptions.
  std::vector<NamedTensor> Forward(const Feeds& feeds, bool aside = false) {
    return BeginForward(feeds, aside).Finish();
  }
  std::vector<NamedTensor> Backward(const std::vector<NamedTensor>& output_gradients, const Names& inputs = {}) {
    return BeginBackward(output_gradients, inputs).Finish();
  }

  // Inference.

  StepResult EvalStep(const Feeds& feeds, const std::optional<Names>& outputs = std::nullopt) {
    return BeginEvalStep(feeds, outputs).Finish();
  }
  EvaluationSums Evaluate(const Feeds& feeds, const EvaluateOptions& options = {}) {
    return BeginEvaluate(feeds, options).Finish();
  }
  // Fails, as Evaluate would, unless the loss has these metrics.
  void RequireMetrics(const Names& metrics) const;
  std::vector<NamedTensor> Predict(const Feeds& feeds, const PredictOptions& options = {}) {
    return BeginPredict(feeds, options).Finish();
  }
  // The classes of each example with their probabilities. `options.outputs` must be left out.
  Classification Classify(const Feeds& feeds, const PredictOptions& options = {}) {
    return BeginClassify(feeds, options).Finish();
  }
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
  [[nodiscard]] Tensor GetGradient(const std::string& name) const { return BeginGetGradient(name).Finish(); }
  [[nodiscard]] int64_t GetParametersSize(bool only_trainable = true) const;
  [[nodiscard]] Tensor ToBuffer(bool only_trainable = true) const { return BeginToBuffer(only_trainable).Finish(); }
  // Without `only_trainable`, the length tells.
  void FromBuffer(std::span<const float> buffer, std::optional<bool> only_trainable = std::nullopt);
  // What training changes: the trainable tensors, and the statistics of the BatchNorm layers that use batches.
  [[nodiscard]] Feeds GetWeights() const { return BeginGetWeights().Finish(); }
  // Any of those, with finite values: all that are given, or none. The moments are kept.
  void SetWeights(const Feeds& weights);

  // As if the session had been created with this choice, but what goes on training keeps its moments. Gradients that
  // have not been applied are dropped. It fails while another session shares the state. What Parameters and Description
  // have given is then invalid.
  void SetTrainable(const Trainable& choice) { BeginSetTrainable(Choose(choice)).Finish(); }
  // The parameters that would then train.
  [[nodiscard]] Names Choose(const Trainable& choice) const;

  // Saving and resuming.

  [[nodiscard]] const std::shared_ptr<CheckpointState>& checkpoint_state() const;
  // Resumes from `saved` in place, taking over its tensors and emptying it: all of it, or nothing. Its properties join
  // the live ones. A schedule that the session has and `saved` has not is kept, at the restored step.
  // A session whose weights are still the file's also takes over the decisions that `saved` was made with, which may
  // change its Parameters and its Description.
  void Restore(CheckpointState& saved) { BeginRestore(saved).Finish(); }
  // Likewise, if the session then has the fingerprints of `run`. Otherwise it changes nothing, and gives the
  // differences.
  Names RestoreRun(CheckpointState& saved, const Fingerprints& run) { return BeginRestoreRun(saved, run).Finish(); }
  // Frees the gradients, the activations, the moments and the best weights, all of which Restore replaces. It is for
  // when the state to restore does not fit in memory beside them.
  void MakeRoomToRestore();
  // Frees the moments that this session's first update would drop, for when that update does not fit in memory beside
  // them. Tells whether there were any.
  bool MakeRoomToUpdate();
  // The tensors' bytes in a checkpoint with the optimizer's state, once that is whole, and perhaps the best weights.
  // Fails with kUnsupported if they are too many to save.
  [[nodiscard]] int64_t CheckpointBytes(bool with_best) const;
  [[nodiscard]] Fingerprints GetFingerprints() const;
  // The encoder shares the weights: read it to its end before anything changes them.
  [[nodiscard]] Encoder ExportModelForInferencing(const ExportOptions& options = {}) const {
    return BeginExportModel(options).Finish();
  }
  // The model as the file `name`, and then any external data.
  [[nodiscard]] std::vector<onnx::NamedEncoder> ExportModelFiles(const std::string& name,
                                                                 const ExportOptions& options = {}) const {
    return BeginExportFiles(name, options).Finish();
  }
  // Writes those files.
  void ExportModelForInferencing(const std::string& path, const ExportOptions& options = {}) const;
  // A copy of the LoRA weights, and of a new head's.
  [[nodiscard]] std::shared_ptr<LoraAdapter> ExportAdapter() const { return BeginExportAdapter().Finish(); }

  // About the model.

  // What the library has decided about it, and what was doubtful.
  [[nodiscard]] const ModelDescription& Description() const;
  // Such as "cpu".
  [[nodiscard]] std::string_view BackendName() const;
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
  std::vector<KernelTiming> Profile(const Feeds& feeds) { return BeginProfile(feeds).Finish(); }

  // The calls above that need the device, for a caller that must not wait for it. Feeds must stay as they are until the
  // call is finished.

  template <typename T>
  using Pending = backend::Pending<T>;
  static Pending<std::shared_ptr<TrainingSession>> BeginCreate(onnx::Model model, TrainingOptions options);
  static Pending<std::shared_ptr<TrainingSession>> BeginCreate(Artifacts artifacts);
  Pending<StepResult> BeginTrainStep(const Feeds& feeds, const TrainStepOptions& options = {});
  Pending<void> BeginOptimizerStep();
  Pending<double> BeginStep(std::span<const Feeds> batches, const StepOptions& options = {});
  // After a step of these batches has failed with kNonFinite, or with no batches after such an optimizer step: a
  // sentence that names the node where it began, or nothing. Step and OptimizerStep add it to their errors.
  Pending<std::string> BeginFindNonFinite(std::span<const Feeds> batches);
  Pending<Feeds> BeginRunFrozenPart(const Feeds& feeds);
  Pending<Feeds> BeginForward(const Feeds& feeds, bool aside = false);
  Pending<Feeds> BeginBackward(const Feeds& output_gradients, const Names& inputs = {});
  Pending<StepResult> BeginEvalStep(const Feeds& feeds, const std::optional<Names>& outputs = std::nullopt);
  Pending<EvaluationSums> BeginEvaluate(const Feeds& feeds, const EvaluateOptions& options = {});
  Pending<Feeds> BeginPredict(const Feeds& feeds, const PredictOptions& options = {});
  Pending<Classification> BeginClassify(const Feeds& feeds, PredictOptions options = {});
  Pending<Tensor> BeginGetGradient(const std::string& name) const;
  Pending<Tensor> BeginToBuffer(bool only_trainable = true) const;
  Pending<Feeds> BeginGetWeights() const;
  Pending<void> BeginSetTrainable(const Names& parameters);
  Pending<void> BeginRestore(CheckpointState& saved);
  Pending<Names> BeginRestoreRun(CheckpointState& saved, Fingerprints run);
  Pending<Encoder> BeginExportModel(const ExportOptions& options = {}) const;
  Pending<std::vector<onnx::NamedEncoder>> BeginExportFiles(const std::string& name,
                                                            const ExportOptions& options) const;
  Pending<std::shared_ptr<LoraAdapter>> BeginExportAdapter() const;
  Pending<std::vector<KernelTiming>> BeginProfile(const Feeds& feeds);

 private:
  struct Parts;
  explicit TrainingSession(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace ontrain
