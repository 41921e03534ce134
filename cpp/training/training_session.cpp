#include "training/training_session.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "formats/file.h"
#include "formats/onnx_io.h"
#include "training/artifacts/convert.h"
#include "training/artifacts/roles.h"
#include "training/checked_options.h"
#include "training/export.h"
#include "training/fingerprints.h"
#include "training/flat_buffer.h"
#include "training/frozen_part.h"
#include "training/generation/decoding.h"
#include "training/model/names.h"
#include "training/passes/arena_guard.h"
#include "training/passes/loss_pass.h"
#include "training/passes/split_pass.h"
#include "training/passes/trainer.h"
#include "training/state/sharing.h"

namespace ontrain {
namespace {

using training::ArenaGuard;
using training::LossPass;
using training::ModelInputs;
using training::RunState;
using training::Schedule;

void Register(RunState& run, const Schedule& schedule) {
  training::RequireNotNegative("warmupSteps", static_cast<double>(schedule.warmup_steps));
  training::RequireNotNegative("initialRate", schedule.initial_rate);
  if (schedule.total_steps < std::max<int64_t>(schedule.warmup_steps, 1)) {
    Fail(ErrorCode::kInvalidArgument, "totalSteps must be at least 1, and at least the ", schedule.warmup_steps,
         " warmupSteps that it includes, not ", schedule.total_steps, ".");
  }
  if (run.schedule_restored && run.schedule == schedule) return;
  run.schedule = schedule;
  run.schedule_restored = false;
  run.rate = schedule.initial_rate;
}

onnx::Model RequirePlain(onnx::Model model) {
  if (training::RoleOf(model) == training::ModelRole::kEval) return model;
  Fail(ErrorCode::kInvalidModel,
       "The model is one of ONNX Runtime's training artifacts, not a plain model. Give them as ",
       "`checkpointState`, `trainModel`, `evalModel` and `optimizerModel`.");
}

std::optional<onnx::Model> ReadUnlessEmpty(const std::string& path) {
  return path.empty() ? std::nullopt : std::optional(onnx::ReadModelFile(path));
}

}  // namespace

struct TrainingSession::Parts {
  Parts(onnx::Model file, TrainingOptions options) : model(std::move(file), std::move(options)) {}

  [[nodiscard]] RunState& run() const { return model.state().run; }

  // Only a session made from artifacts can lack these.
  void RequireWeights() const { training::RequireValues(model.state()); }
  void RequireEvalModel() const {
    if (artifacts && !artifacts->has_eval_model) {
      Fail(ErrorCode::kInvalidArgument,
           "The session was created without `evalModel`, so it cannot evaluate, predict or export.");
    }
    RequireWeights();
  }
  void RequireOptimizer() const {
    if (!artifacts || artifacts->has_optimizer_model) return;
    Fail(ErrorCode::kInvalidArgument,
         "The session was created without `optimizerModel`, so it has no updates and no learning rate.");
  }

  [[nodiscard]] std::optional<Names> ChosenOutputs(const std::optional<Names>& given) const {
    return given || !artifacts || artifacts->original_outputs.empty() ? given : artifacts->original_outputs;
  }

  training::TrainableModel model;
  training::Runner runner{model};
  Names frozen_outputs = training::FindFrozenOutputs(model);
  training::Trainer trainer{model, runner};
  training::SplitPass split_pass{model, runner};
  // Sampling has random numbers of its own, so that it does not change how training goes on.
  uint64_t generations = 0;
  std::optional<training::ArtifactTraits> artifacts;
};

TrainingSession::TrainingSession(onnx::Model model, TrainingOptions options)
    : parts_(std::make_unique<Parts>(RequirePlain(std::move(model)), std::move(options))) {}

TrainingSession::TrainingSession(const std::string& model_path, TrainingOptions options)
    : TrainingSession(onnx::ReadModelFile(model_path), std::move(options)) {}

TrainingSession::TrainingSession(ByteSpan model_bytes, TrainingOptions options)
    : TrainingSession(onnx::ReadModel(model_bytes), std::move(options)) {}

TrainingSession::TrainingSession(Artifacts artifacts) {
  training::ConvertedArtifacts converted = training::ConvertArtifacts(std::move(artifacts));
  parts_ = std::make_unique<Parts>(std::move(converted.model), std::move(converted.options));
  parts_->artifacts = std::move(converted.traits);
  parts_->model.state().nominal = converted.nominal;
}

TrainingSession::TrainingSession(std::shared_ptr<CheckpointState> checkpoint_state, const std::string& train_model_path,
                                 const std::string& eval_model_path, const std::string& optimizer_model_path)
    : TrainingSession(Artifacts{std::move(checkpoint_state), onnx::ReadModelFile(train_model_path),
                                ReadUnlessEmpty(eval_model_path), ReadUnlessEmpty(optimizer_model_path)}) {}

TrainingSession::~TrainingSession() = default;

StepResult TrainingSession::TrainStep(const Feeds& feeds, const TrainStepOptions& options) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireWeights();
  return parts_->trainer.TrainStep(feeds, options.outputs, options.target_totals);
}

void TrainingSession::OptimizerStep() {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireOptimizer();
  parts_->RequireWeights();
  parts_->trainer.OptimizerStep();
}

void TrainingSession::LazyResetGrad() { parts_->trainer.gradients().ResetLazily(); }

double TrainingSession::Step(std::span<const Feeds> batches) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireOptimizer();
  parts_->RequireWeights();
  return parts_->trainer.Step(batches);
}

std::vector<double> TrainingSession::CountTargets(const Feeds& feeds) {
  return LossPass(parts_->model, parts_->runner, feeds, LossPass::Kind::kTrain).Counts();
}

bool TrainingSession::HasFrozenPart() const { return !parts_->frozen_outputs.empty(); }

Feeds TrainingSession::RunFrozenPart(const Feeds& feeds) {
  const ArenaGuard guard(parts_->runner);
  if (!HasFrozenPart()) return {};
  Feeds outputs = parts_->runner.Infer({parts_->model.InputsIn(feeds, true), true, parts_->frozen_outputs, "frozen"});
  for (NamedTensor& output : outputs) output.name.insert(0, training::kFrozenPrefix);
  return outputs;
}

std::vector<NamedTensor> TrainingSession::Forward(const Feeds& feeds) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireWeights();
  return parts_->split_pass.Forward(feeds);
}

std::vector<NamedTensor> TrainingSession::Backward(const std::vector<NamedTensor>& output_gradients,
                                                   const Names& inputs) {
  const ArenaGuard guard(parts_->runner);
  return parts_->split_pass.Backward(output_gradients, inputs, parts_->trainer.gradients());
}

StepResult TrainingSession::EvalStep(const Feeds& feeds, const std::optional<Names>& outputs) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireEvalModel();
  LossPass pass(parts_->model, parts_->runner, feeds, LossPass::Kind::kEval,
                outputs.value_or(parts_->model.DefaultOutputs(false, true)));
  return {pass.Forward(pass.Counts(), 0), pass.Outputs()};
}

EvaluationSums TrainingSession::Evaluate(const Feeds& feeds) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireEvalModel();
  return LossPass(parts_->model, parts_->runner, feeds, LossPass::Kind::kEvalWithAccuracy).Evaluate();
}

std::vector<NamedTensor> TrainingSession::Predict(const Feeds& feeds, const PredictOptions& options) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireEvalModel();
  training::TrainableModel& model = parts_->model;
  std::optional<training::Overlay> overlay;
  if (options.adapter) overlay = model.OverlayFor(options.adapter->get());
  const training::Overlay* used = overlay ? &*overlay : nullptr;
  return parts_->runner.Infer(
      {model.InputsIn(feeds, false), false,
       parts_->ChosenOutputs(options.outputs).value_or(model.DefaultOutputs(false, false, used)), "", used});
}

std::vector<int64_t> TrainingSession::Generate(std::vector<int64_t> prompt, GenerateOptions options) {
  const std::unique_ptr<Generation> generation = StartGeneration(std::move(prompt), std::move(options));
  std::vector<int64_t> tokens;
  while (const std::optional<int64_t> token = generation->NextToken()) tokens.push_back(*token);
  return tokens;
}

std::unique_ptr<Generation> TrainingSession::StartGeneration(std::vector<int64_t> prompt, GenerateOptions options) {
  parts_->RequireEvalModel();
  const uint64_t key = MixKey(MixKey(seed(), "sampling"), parts_->generations++);
  return std::make_unique<training::Decoding>(parts_->model, parts_->runner, std::move(prompt), std::move(options),
                                              key);
}

void TrainingSession::SetLearningRate(double rate) {
  parts_->RequireOptimizer();
  training::RequireNotNegative("The learning rate", rate);
  parts_->run().rate = rate;
}

double TrainingSession::GetLearningRate() const {
  parts_->RequireOptimizer();
  return parts_->run().rate.value_or(0);
}

void TrainingSession::ResetOptimizer() {
  for (auto& [name, tensor] : parts_->model.state().tensors) {
    tensor.moments.clear();
    tensor.steps = 0;
  }
  parts_->run().step = 0;
  parts_->run().schedule_restored = false;
}

void TrainingSession::RegisterLinearLRScheduler(int64_t warmup_steps, int64_t total_steps, double initial_rate) {
  parts_->RequireOptimizer();
  Register(parts_->run(), {Schedule::Decay::kLinear, warmup_steps, total_steps, initial_rate});
}

void TrainingSession::RegisterCosineLRScheduler(int64_t warmup_steps, int64_t total_steps, double initial_rate) {
  parts_->RequireOptimizer();
  Register(parts_->run(), {Schedule::Decay::kCosine, warmup_steps, total_steps, initial_rate});
}

void TrainingSession::SchedulerStep() {
  parts_->RequireOptimizer();
  RunState& run = parts_->run();
  if (!run.schedule) {
    Fail(ErrorCode::kInvalidArgument,
         "There is no scheduler. Call registerLinearLRScheduler or registerCosineLRScheduler first.");
  }
  run.rate = run.schedule->RateAt(run.step);
}

bool TrainingSession::ScheduleHasEnded() const {
  const RunState& run = parts_->run();
  return run.schedule && run.schedule->HasEndedAt(run.step);
}

const std::vector<ParameterInfo>& TrainingSession::Parameters() const { return parts_->model.parameters(); }

Tensor TrainingSession::GetGradient(const std::string& name) const {
  Names trainable;
  for (size_t i = 0; i < Parameters().size(); ++i) {
    const ParameterInfo& parameter = Parameters()[i];
    if (parameter.trainable) trainable.push_back(parameter.name);
    if (parameter.name != name) continue;
    if (!parameter.trainable)
      Fail(ErrorCode::kInvalidArgument, "\"", name, "\" is not trainable, so it has no gradient.");
    const training::GradientStore& gradients = parts_->trainer.gradients();
    gradients.RequireWhole();
    const Tensor* gradient = gradients.Find(i);
    return gradient != nullptr ? gradient->Clone() : Tensor::Zeros(DataType::kFloat32, parameter.dims);
  }
  Fail(ErrorCode::kNotFound, "There is no parameter \"", name, "\".", training::Suggestions(name, trainable));
}

int64_t TrainingSession::GetParametersSize(bool only_trainable) const {
  return training::FlatSize(parts_->model, only_trainable);
}

Tensor TrainingSession::ToBuffer(bool only_trainable) const {
  parts_->RequireWeights();
  return training::ToFlatBuffer(parts_->model, only_trainable);
}

void TrainingSession::FromBuffer(std::span<const float> buffer, std::optional<bool> only_trainable) {
  training::FromFlatBuffer(parts_->model, buffer, only_trainable);
}

const std::shared_ptr<CheckpointState>& TrainingSession::checkpoint_state() const {
  return parts_->model.checkpoint_state();
}

void TrainingSession::Restore(CheckpointState& saved) {
  training::RestoreState(parts_->model.state(), saved.contents());
  LazyResetGrad();
}

Fingerprints TrainingSession::GetFingerprints() const { return training::FingerprintsOf(parts_->model); }

Encoder TrainingSession::ExportModelForInferencing(const ExportOptions& options) const {
  parts_->RequireEvalModel();
  return onnx::EncodeModel(
      training::ExportModel(parts_->model, {parts_->ChosenOutputs(options.outputs), options.lora}));
}

void TrainingSession::ExportModelForInferencing(const std::string& path, const ExportOptions& options) const {
  WriteFile(path, ExportModelForInferencing(options));
}

std::shared_ptr<LoraAdapter> TrainingSession::ExportAdapter() const { return training::ExportAdapter(parts_->model); }

Names TrainingSession::InputNames(bool training) const {
  const training::TrainableModel& model = parts_->model;
  const bool with_loss = training || parts_->artifacts;
  const Names for_inference = with_loss ? Names() : training::InferenceInputs(model);
  Names names;
  for (const ModelInputs::Input& input : model.inputs(training).all()) {
    const bool internal = input.role >= ModelInputs::Role::kPast;
    if (!internal && (with_loss || training::Contains(for_inference, input.name))) names.push_back(input.name);
  }
  for (const LossOptions& loss : model.options().losses) {
    if (training && loss.type != LossType::kOutput && !training::Contains(names, loss.target))
      names.push_back(loss.target);
  }
  return names;
}

Names TrainingSession::OutputNames(bool training) const {
  return parts_->model.DefaultOutputs(training, training || parts_->artifacts);
}

std::optional<int64_t> TrainingSession::FixedBatchSize() const { return parts_->model.inputs(true).FixedBatchSize(); }

uint64_t TrainingSession::seed() const { return parts_->run().seed.value_or(0); }

MemoryEstimate TrainingSession::EstimateMemory(const Feeds& placeholders) {
  return parts_->trainer.EstimateMemory(placeholders);
}

std::vector<cpu::KernelTiming> TrainingSession::Profile(const Feeds& feeds) {
  const ArenaGuard guard(parts_->runner);
  parts_->RequireWeights();
  return parts_->trainer.Profile(feeds);
}

}  // namespace ontrain
