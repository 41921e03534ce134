#include "training/training_session.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "formats/file.h"
#include "formats/file_kind.h"
#include "training/export.h"
#include "training/flat_buffer.h"
#include "training/front_ends/choose_trainable.h"
#include "training/generation/decoding.h"
#include "training/lora_adapter.h"
#include "training/model/names.h"
#include "training/session_parts.h"
#include "training/spec/fingerprints.h"
#include "training/spec/frozen_part.h"
#include "training/state/sharing.h"
#include "training/step/costs.h"
#include "training/step/evaluation.h"
#include "training/step/loss_pass.h"
#include "training/weights_by_name.h"

namespace ontrain {
namespace {

using backend::Pending;
using training::HostState;
using training::OptimizerRecord;
using training::Range;
using training::RateSchedule;
using training::TrainingState;

void Register(training::OptimizerState<backend::Handle>& optimizer, const RateSchedule& schedule) {
  training::RequireRange("warmupSteps", static_cast<double>(schedule.warmup_steps), Range::kNotNegative);
  training::RequireRange("initialRate", schedule.initial_rate, Range::kNotNegative);
  if (schedule.total_steps < std::max<int64_t>(schedule.warmup_steps, 1)) {
    Fail(ErrorCode::kInvalidArgument, "totalSteps must be at least 1, and at least the ", schedule.warmup_steps,
         " warmupSteps that it includes, not ", schedule.total_steps, ".");
  }
  if (optimizer.current().schedule_restored && optimizer.current().schedule == schedule) return;
  OptimizerRecord& record = optimizer.Change();
  record.schedule = schedule;
  record.schedule_restored = false;
  record.rate = schedule.initial_rate;
}

std::optional<onnx::Model> ReadUnlessEmpty(const std::string& path) {
  return path.empty() ? std::nullopt : std::optional(onnx::ReadModelFile(path));
}

// Finishes a step of these batches. If that fails with kNonFinite, the error also says where it began.
template <typename T>
T FinishStep(Pending<T> step, TrainingSession& session, std::span<const Feeds> batches) {
  try {
    return step.Finish();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNonFinite) throw;
    std::string source;
    try {
      source = session.BeginFindNonFinite(batches).Finish();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the step's own failure matters more.
    }
    Fail(error.code(), error.what(), source.empty() ? "" : " ", source);
  }
}

}  // namespace

TrainingSession::TrainingSession(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

TrainingSession::TrainingSession(onnx::Model model, TrainingOptions options)
    : TrainingSession(Parts::Begin(std::move(model), std::move(options)).Finish()) {}

TrainingSession::TrainingSession(const std::string& model_path, TrainingOptions options)
    : TrainingSession(onnx::ReadModelFile(model_path, onnx::Halves::kKeep), std::move(options)) {}

TrainingSession::TrainingSession(ByteSpan model_bytes, TrainingOptions options)
    : TrainingSession(onnx::ReadModel(model_bytes, onnx::Halves::kKeep), std::move(options)) {}

TrainingSession::TrainingSession(Artifacts artifacts) : TrainingSession(Parts::Begin(std::move(artifacts)).Finish()) {}

TrainingSession::TrainingSession(std::shared_ptr<CheckpointState> checkpoint_state, const std::string& train_model_path,
                                 const std::string& eval_model_path, const std::string& optimizer_model_path)
    : TrainingSession(Artifacts{std::move(checkpoint_state), onnx::ReadModelFile(train_model_path),
                                ReadUnlessEmpty(eval_model_path), ReadUnlessEmpty(optimizer_model_path)}) {}

TrainingSession::~TrainingSession() = default;

Pending<std::shared_ptr<TrainingSession>> TrainingSession::BeginCreate(onnx::Model model, TrainingOptions options) {
  return Parts::Begin(std::move(model), std::move(options)).Then(Parts::IntoSession);
}

Pending<std::shared_ptr<TrainingSession>> TrainingSession::BeginCreate(Artifacts artifacts) {
  return Parts::Begin(std::move(artifacts)).Then(Parts::IntoSession);
}

Pending<StepResult> TrainingSession::BeginTrainStep(const Feeds& feeds, const TrainStepOptions& options) {
  parts_->RequireWeights();
  return parts_->FreeingArenaOnFailure(
      [&] { return parts_->trainer.TrainStep(feeds, options.outputs, options.target_totals, options.aside); });
}

Pending<void> TrainingSession::BeginOptimizerStep() {
  parts_->RequireOptimizer();
  parts_->RequireWeights();
  return parts_->FreeingArenaOnFailure([&] { return parts_->trainer.OptimizerStep(); });
}

void TrainingSession::OptimizerStep() { FinishStep(BeginOptimizerStep(), *this, {}); }

void TrainingSession::LazyResetGrad() { parts_->trainer.gradients().ResetLazily(); }

Pending<double> TrainingSession::BeginStep(std::span<const Feeds> batches, const StepOptions& options) {
  parts_->RequireOptimizer();
  parts_->RequireWeights();
  return parts_->FreeingArenaOnFailure([&] { return parts_->trainer.Step(batches, options); });
}

double TrainingSession::Step(std::span<const Feeds> batches, const StepOptions& options) {
  return FinishStep(BeginStep(batches, options), *this, batches);
}

Pending<std::string> TrainingSession::BeginFindNonFinite(std::span<const Feeds> batches) {
  parts_->RequireWeights();
  return parts_->FreeingArenaOnFailure([&] { return parts_->trainer.FindNonFinite(batches); });
}

bool TrainingSession::StepCountedTargets() const { return parts_->trainer.counted_targets(); }

std::vector<double> TrainingSession::CountTargets(const Feeds& feeds) {
  return training::LossPass(parts_->runner, {.feeds = feeds, .training = true}).Counts();
}

bool TrainingSession::HasFrozenPart() const { return !parts_->spec->frozen_outputs.empty(); }

bool TrainingSession::IsFrozenPartCostly(const Feeds& feeds) {
  return HasFrozenPart() && training::IsFrozenPartCostly(parts_->runner, feeds);
}

Pending<Feeds> TrainingSession::BeginRunFrozenPart(const Feeds& feeds) {
  if (!HasFrozenPart()) return Pending<Feeds>([](backend::Outcome&) { return Feeds(); });
  const training::TrainingSpec& spec = *parts_->spec;
  const auto infer = [&] {
    return parts_->runner.Infer({.feeds = spec.InputsIn(feeds, spec.training), .training = true}, spec.frozen_outputs);
  };
  return parts_->FreeingArenaOnFailure(infer).Then([](Feeds outputs) {
    for (NamedTensor& output : outputs) output.name.insert(0, training::kFrozenPrefix);
    return outputs;
  });
}

Pending<Feeds> TrainingSession::BeginForward(const Feeds& feeds, bool aside) {
  parts_->RequireWeights();
  return parts_->FreeingArenaOnFailure([&] { return parts_->split_pass.Forward(feeds, aside); });
}

Pending<Feeds> TrainingSession::BeginBackward(const Feeds& output_gradients, const Names& inputs) {
  return parts_->FreeingArenaOnFailure([&] { return parts_->split_pass.Backward(output_gradients, inputs); });
}

Pending<StepResult> TrainingSession::BeginEvalStep(const Feeds& feeds, const std::optional<Names>& outputs) {
  parts_->RequireInference();
  const training::TrainingSpec& spec = *parts_->spec;
  training::RequireObjective(spec);
  const Names usual = Contains(spec.objective->Parts(), "") ? spec.inference.outputs : Names();
  return parts_->FreeingArenaOnFailure(
      [&] { return training::EvalStep(parts_->runner, feeds, outputs.value_or(usual)); });
}

Pending<EvaluationSums> TrainingSession::BeginEvaluate(const Feeds& feeds, const EvaluateOptions& options) {
  parts_->RequireInference();
  return parts_->FreeingArenaOnFailure(
      [&] { return training::Evaluate(parts_->runner, feeds, options.metrics, options.current_weights); });
}

void TrainingSession::RequireMetrics(const Names& metrics) const {
  training::RequireObjective(*parts_->spec);
  parts_->spec->objective->RequireMetrics(metrics);
}

Pending<Feeds> TrainingSession::BeginPredict(const Feeds& feeds, const PredictOptions& options) {
  parts_->RequireInference();
  return parts_->FreeingArenaOnFailure([&] {
    const training::TrainingSpec& spec = *parts_->spec;
    std::optional<training::Overlay> overlay;
    if (options.adapter) overlay = parts_->overlays.For(options.adapter->get());
    const training::Overlay* used = overlay ? &*overlay : nullptr;
    return parts_->runner.Infer(
        {.feeds = spec.InputsIn(feeds, spec.inference), .overlay = used, .current_weights = options.current_weights},
        options.outputs.value_or(spec.default_outputs.value_or(spec.Predictions(used))));
  });
}

Pending<Classification> TrainingSession::BeginClassify(const Feeds& feeds, PredictOptions options) {
  if (options.outputs)
    Fail(ErrorCode::kInvalidArgument, "classify takes no outputs: it reads the one that the loss does.");
  const training::TrainingSpec& spec = *parts_->spec;
  training::Classifier classifier = spec.classifier;
  Names names = spec.description.classes.empty() ? options.class_names : spec.description.classes;
  const training::AddedLayers* lent = options.adapter && *options.adapter ? &(*options.adapter)->layers() : nullptr;
  if (lent != nullptr) classifier.is_multi_label |= lent->is_multi_label;
  if (lent != nullptr && lent->head) {
    classifier = {training::OutputsOfHead(*lent->head)[0], Scores::kLogits, lent->is_multi_label};
    names = lent->head->class_names;
  } else if (options.adapter && !*options.adapter && spec.edits.head) {
    Fail(ErrorCode::kInvalidArgument,
         "The base model lacks the session's head, so it has none of its classes. Use predict.");
  }
  if (classifier.output == training::kStartOutput) {
    Fail(ErrorCode::kInvalidArgument, "The model scores the starts and ends of spans, and no classes. Use predict.");
  }
  options.outputs = {classifier.output};
  return BeginPredict(feeds, options).Then([classifier, names](const Feeds& outputs) {
    return training::Rank(classifier, outputs[0].tensor, names);
  });
}

std::vector<int64_t> TrainingSession::Generate(std::vector<int64_t> prompt, GenerateOptions options) {
  const std::unique_ptr<Generation> generation = StartGeneration(std::move(prompt), std::move(options));
  std::vector<int64_t> tokens;
  while (const std::optional<int64_t> token = generation->NextToken()) tokens.push_back(*token);
  return tokens;
}

std::unique_ptr<Generation> TrainingSession::StartGeneration(std::vector<int64_t> prompt, GenerateOptions options) {
  parts_->RequireInference();
  const uint64_t key = MixKey(MixKey(seed(), "sampling"), parts_->generations++);
  return std::make_unique<training::Decoding>(parts_->runner, parts_->overlays, std::move(prompt), std::move(options),
                                              key);
}

void TrainingSession::SetLearningRate(double rate) {
  parts_->RequireOptimizer();
  training::RequireRange("The learning rate", rate, Range::kNotNegative);
  parts_->state.optimizer.Change().rate = rate;
}

double TrainingSession::GetLearningRate() const {
  parts_->RequireOptimizer();
  return parts_->state.optimizer.current().rate.value_or(0);
}

void TrainingSession::ResetOptimizer() {
  auto& optimizer = parts_->state.optimizer;
  optimizer.HandOver();
  optimizer.moments.clear();
  optimizer.record.step = 0;
  optimizer.record.schedule_restored = false;
}

void TrainingSession::RegisterLinearLRScheduler(int64_t warmup_steps, int64_t total_steps, double initial_rate) {
  parts_->RequireOptimizer();
  Register(parts_->state.optimizer, {RateSchedule::Decay::kLinear, warmup_steps, total_steps, initial_rate});
}

void TrainingSession::RegisterCosineLRScheduler(int64_t warmup_steps, int64_t total_steps, double initial_rate) {
  parts_->RequireOptimizer();
  Register(parts_->state.optimizer, {RateSchedule::Decay::kCosine, warmup_steps, total_steps, initial_rate});
}

void TrainingSession::SchedulerStep() {
  parts_->RequireOptimizer();
  if (!parts_->state.optimizer.current().schedule) {
    Fail(ErrorCode::kInvalidArgument,
         "There is no scheduler. Call registerLinearLRScheduler or registerCosineLRScheduler first.");
  }
  OptimizerRecord& record = parts_->state.optimizer.Change();
  record.rate = record.schedule->RateAt(record.step);
}

bool TrainingSession::ScheduleHasEnded() const {
  const OptimizerRecord& record = parts_->state.optimizer.current();
  return record.schedule && record.schedule->HasEndedAt(record.step);
}

const std::vector<ParameterInfo>& TrainingSession::Parameters() const { return parts_->spec->parameters; }

Pending<Tensor> TrainingSession::BeginGetGradient(const std::string& name) const {
  Names trainable;
  for (const ParameterInfo& parameter : Parameters()) {
    if (parameter.trainable) trainable.push_back(parameter.name);
    if (parameter.name != name) continue;
    if (!parameter.trainable)
      Fail(ErrorCode::kInvalidArgument, "\"", name, "\" is not trainable, so it has no gradient.");
    const training::GradientStore& gradients = parts_->trainer.gradients();
    gradients.RequireWhole();
    return gradients.Download(*parts_->state.backend, name, parameter.dims);
  }
  Fail(ErrorCode::kNotFound, "There is no parameter \"", name, "\".", training::Suggestions(name, trainable));
}

int64_t TrainingSession::GetParametersSize(bool only_trainable) const {
  return training::FlatSize(*parts_->spec, only_trainable);
}

Pending<Tensor> TrainingSession::BeginToBuffer(bool only_trainable) const {
  parts_->RequireWeights();
  return training::ToFlatBuffer(*parts_->spec, parts_->state, only_trainable);
}

void TrainingSession::FromBuffer(std::span<const float> buffer, std::optional<bool> only_trainable) {
  training::FromFlatBuffer(*parts_->spec, parts_->state, buffer, only_trainable);
}

Pending<Feeds> TrainingSession::BeginGetWeights() const {
  parts_->RequireWeights();
  return training::GetWeights(*parts_->spec, parts_->state);
}

void TrainingSession::SetWeights(const Feeds& weights) {
  parts_->RequireWeights();
  training::SetWeights(*parts_->spec, parts_->state, weights);
}

Names TrainingSession::Choose(const Trainable& choice) const {
  const NameSet chosen = parts_->Candidates().Choose(choice, *parts_->spec);
  return {chosen.begin(), chosen.end()};
}

Pending<void> TrainingSession::BeginSetTrainable(const Names& parameters) {
  const NameSet chosen(parameters.begin(), parameters.end());
  auto spec = std::make_shared<const training::TrainingSpec>(
      training::WithTrainable(*parts_->spec, chosen, parts_->Candidates().scored));
  // The function must be copyable.
  const auto next = std::make_shared<std::unique_ptr<Parts>>(std::make_unique<Parts>(std::move(spec), *parts_));
  (*next)->remaker = nullptr;
  return training::ChangeTrainable(parts_->state, parameters,
                                   [this, next] { Parts::Replace(parts_, std::move(*next)); });
}

const std::shared_ptr<CheckpointState>& TrainingSession::checkpoint_state() const { return parts_->checkpoint_state; }

Pending<void> TrainingSession::BeginRestore(CheckpointState& saved) {
  return parts_->state.Download(TrainingState::Parts::kWeights).Then([this, &saved](HostState own) {
    Parts::Resume(parts_, std::move(own), saved.contents(), nullptr);
  });
}

Pending<Names> TrainingSession::BeginRestoreRun(CheckpointState& saved, Fingerprints run) {
  return parts_->state.Download(TrainingState::Parts::kWeights)
      .Then([this, &saved, run = std::move(run)](HostState own) {
        return Parts::Resume(parts_, std::move(own), saved.contents(), &run);
      });
}

void TrainingSession::MakeRoomToRestore() {
  parts_->runner.ReleaseArena();
  parts_->trainer.gradients() = {};
  parts_->state.optimizer.moments.clear();
  parts_->state.progress.best.clear();
}

bool TrainingSession::MakeRoomToUpdate() {
  auto& optimizer = parts_->state.optimizer;
  const auto is_spare = [&](const auto& entry) { return optimizer.IsSpare(entry.first); };
  if (std::none_of(optimizer.moments.begin(), optimizer.moments.end(), is_spare)) return false;
  optimizer.Change();
  return !optimizer.successor;
}

std::string_view TrainingSession::BackendName() const { return parts_->state.backend->name(); }

Fingerprints TrainingSession::GetFingerprints() const { return training::FingerprintsOf(*parts_->spec); }

int64_t TrainingSession::CheckpointBytes(bool with_best) const {
  const training::TrainingSpec& spec = *parts_->spec;
  int64_t bytes = 0;
  for (const auto& [name, weight] : spec.weights) {
    const int64_t copies = weight.trainable ? 1 + spec.optimizer.copies() + (with_best ? 1 : 0) : 0;
    bytes += copies * ElementCount(weight.dims) * int64_t{sizeof(float)};
  }
  CheckFileSize(bytes, "This run's checkpoint", limits::kCheckpointBytes, " Train fewer parameters, as with LoRA.");
  return bytes;
}

Pending<Encoder> TrainingSession::BeginExportModel(const ExportOptions& options) const {
  return parts_->Export(options).Then(onnx::EncodeModel);
}

Pending<std::vector<onnx::NamedEncoder>> TrainingSession::BeginExportFiles(const std::string& name,
                                                                           const ExportOptions& options) const {
  training::RequireRange("maxFileBytes", static_cast<double>(options.max_file_bytes), Range::kPositive);
  return parts_->Export(options).Then(
      [name, most = std::min(options.max_file_bytes, limits::kFileBytes)](onnx::Model model) {
        return onnx::EncodeModelFiles(std::move(model), name, most);
      });
}

void TrainingSession::ExportModelForInferencing(const std::string& path, const ExportOptions& options) const {
  const size_t name = path.rfind('/') + 1;
  // The model comes last, so that it never names a file that is missing.
  std::vector<onnx::NamedEncoder> files = ExportModelFiles(path.substr(name), options);
  for (auto file = files.rbegin(); file != files.rend(); ++file)
    WriteFile(path.substr(0, name) + file->name, std::move(file->encoder));
}

Pending<std::shared_ptr<LoraAdapter>> TrainingSession::BeginExportAdapter() const {
  return training::ExportAdapter(*parts_->spec, parts_->state);
}

const ModelDescription& TrainingSession::Description() const { return parts_->spec->description; }

Names TrainingSession::InputNames(bool training) const { return parts_->spec->form(training).listed_inputs; }

Names TrainingSession::OutputNames(bool training) const { return parts_->spec->form(training).listed_outputs; }

std::optional<int64_t> TrainingSession::FixedBatchSize() const {
  return parts_->spec->training.inputs.FixedBatchSize();
}

uint64_t TrainingSession::seed() const { return parts_->state.progress.seed.value_or(0); }

MemoryEstimate TrainingSession::EstimateMemory(const Feeds& placeholders) {
  return training::EstimateMemory(parts_->runner, placeholders);
}

Pending<std::vector<KernelTiming>> TrainingSession::BeginProfile(const Feeds& feeds) {
  parts_->RequireWeights();
  return parts_->FreeingArenaOnFailure([&] { return training::Profile(parts_->trainer, feeds); });
}

}  // namespace ontrain
