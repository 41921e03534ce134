#include "training/training_session.h"

#include <emscripten/bind.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings/convert.h"
#include "bindings/custom_ops.h"
#include "bindings/files.h"
#include "bindings/gpu.h"
#include "bindings/guard.h"
#include "bindings/inspect.h"
#include "bindings/lora_adapter.h"
#include "bindings/options.h"
#include "bindings/pending_call.h"
#include "training/front_ends/checked_options.h"
#include "training/spec/fingerprints.h"
#include "training/state/training_state.h"

namespace ontrain::bindings {
namespace {

using Session = TrainingSession;

double ToNumber(const val& number) { return number.as<double>(); }

val Create(ModelReader& reader, const val& given, const val& state) {
  TrainingOptions options = ToTrainingOptions(given);
  options.registry = lowering::RegistryWith(ToCustomOps(given["customOps"]));
  options.adapter = ToAdapterChoice(given["adapter"]).value_or(nullptr);
  options.backend = ToBackend(given["backend"]);
  options.backend_is_optional = given["backendIsOptional"].isTrue();
  if (!state.isUndefined()) options.checkpoint_state = state.as<std::shared_ptr<CheckpointState>>();
  return Begun([&] { return Session::BeginCreate(std::move(reader.model()), std::move(options)); }, std::identity());
}

val FromArtifacts(ModelReader& train_model, const val& given, const val& state) {
  const auto take = [](const val& reader) { return std::move(reader.as<ModelReader&>().model()); };
  Artifacts artifacts{.checkpoint_state = state.as<std::shared_ptr<CheckpointState>>(),
                      .train_model = std::move(train_model.model()),
                      .eval_model = ToOptional(given["evalModel"], take),
                      .optimizer_model = ToOptional(given["optimizerModel"], take),
                      .registry = lowering::RegistryWith(ToCustomOps(given["customOps"])),
                      .seed = ToTrainingOptions(given).seed,
                      .backend = ToBackend(given["backend"]),
                      .backend_is_optional = given["backendIsOptional"].isTrue()};
  return Begun([&] { return Session::BeginCreate(std::move(artifacts)); }, std::identity());
}

val Info(Session& session) {
  const auto names = [&](bool training) {
    return Object(
        {{"inputs", FromNames(session.InputNames(training))}, {"outputs", FromNames(session.OutputNames(training))}});
  };
  const std::optional<int64_t> batch_size = session.FixedBatchSize();
  return Object({{"parameters", FromParameters(session.Parameters())},
                 {"description", FromDescription(session.Description())},
                 {"training", names(true)},
                 {"inference", names(false)},
                 {"backend", val(std::string(session.BackendName()))},
                 {"hasFrozenPart", val(session.HasFrozenPart())},
                 {"fixedBatchSize", batch_size ? FromInt(*batch_size) : val::undefined()}});
}

val FromResult(const StepResult& result) {
  return Object({{"loss", val(result.loss)}, {"outputs", FromTensors(result.outputs)}});
}

val Step(Session& session, const val& batches, bool resets_gradients, const val& given) {
  const StepOptions options{ToOptional(given["rateScale"], ToNumber).value_or(1),
                            ToOptional(given["proximal"], ToNumber)};
  const auto convert = [&session, rate = options.rate_scale * session.GetLearningRate()](double loss) {
    val result = Object({{"loss", val(loss)}, {"learningRate", val(rate)}});
    if (!session.StepCountedTargets()) result.set("isEmpty", true);
    return result;
  };
  if (resets_gradients) session.LazyResetGrad();
  return Begun([&] { return session.BeginStep(ToVector(batches, ToFeeds), options); }, convert);
}

val FindNonFinite(Session& session, const val& batches) {
  return Begun([&] { return session.BeginFindNonFinite(ToVector(batches, ToFeeds)); },
               [](const std::string& sentence) { return val(sentence); });
}

val OptimizerStep(Session& session) {
  return Begun([&] { return session.BeginOptimizerStep(); });
}

val TrainStep(Session& session, const val& feeds, const val& outputs, bool aside) {
  return Begun([&] { return session.BeginTrainStep(ToFeeds(feeds), {.outputs = ToNames(outputs), .aside = aside}); },
               FromResult);
}

val EvalStep(Session& session, const val& feeds, const val& outputs) {
  return Begun([&] { return session.BeginEvalStep(ToFeeds(feeds), ToOptional(outputs, ToNames)); }, FromResult);
}

val RunFrozenPart(Session& session, const val& feeds) {
  return Begun([&] { return session.BeginRunFrozenPart(ToFeeds(feeds)); }, FromTensors);
}

bool IsFrozenPartCostly(Session& session, const val& feeds) { return session.IsFrozenPartCostly(ToFeeds(feeds)); }

val FromLossSum(const LossSum& loss) {
  return Object(
      {{"sum", val(loss.sum)}, {"count", val(loss.count)}, {"weight", val(loss.weight)}, {"mean", val(loss.mean)}});
}

val FromSums(const EvaluationSums& sums) {
  return Object({{"losses", Array(sums.losses, FromLossSum)},
                 {"hasAccuracy", val(sums.has_accuracy)},
                 {"correct", FromInt(sums.correct)},
                 {"counted", FromInt(sums.counted)},
                 {"observations", FromTensors(sums.observations)}});
}

val Evaluate(Session& session, const val& feeds, const val& given) {
  const EvaluateOptions options{.metrics = ToNames(given["metrics"]), .current_weights = WantsCurrentWeights(given)};
  return Begun([&] { return session.BeginEvaluate(ToFeeds(feeds), options); }, FromSums);
}

val Metrics(const val& names, const val& observations) {
  val metrics = val::object();
  for (const auto& [name, value, matrix] : ComputeMetrics(ToNames(names), ToFeeds(observations))) {
    if (value) metrics.set(name, *value);
    if (!matrix.empty()) metrics.set(name, Array(matrix, [](const auto& row) { return Array(row, FromInt); }));
  }
  return metrics;
}

PredictOptions ToPredictOptions(const val& given) {
  return {.outputs = ToOptional(given["outputs"], ToNames),
          .adapter = ToAdapterChoice(given["adapter"]),
          .current_weights = WantsCurrentWeights(given),
          .class_names = ToOptional(given["classes"], ToNames).value_or(Names())};
}

val Predict(Session& session, const val& feeds, const val& given) {
  return Begun([&] { return session.BeginPredict(ToFeeds(feeds), ToPredictOptions(given)); }, FromTensors);
}

val FromClassification(const Classification& examples) {
  return Array(examples, [](const std::vector<ClassScore>& classes) {
    return Array(classes, [](const ClassScore& each) {
      return Object({{"label", val(each.label)}, {"score", val(each.score)}});
    });
  });
}

val Classify(Session& session, const val& feeds, const val& given) {
  return Begun([&] { return session.BeginClassify(ToFeeds(feeds), ToPredictOptions(given)); }, FromClassification);
}

std::shared_ptr<Generation> StartGeneration(Session& session, const val& prompt, const val& options) {
  return session.StartGeneration(ToVector(prompt, ToInt),
                                 {.max_new_tokens = ToInt(options["maxNewTokens"]),
                                  .temperature = ToOptional(options["temperature"], ToNumber),
                                  .top_k = ToOptional(options["topK"], ToInt),
                                  .stop_tokens = ToVector(options["stopTokens"], ToInt),
                                  .adapter = ToAdapterChoice(options["adapter"]),
                                  .top_p = ToOptional(options["topP"], ToNumber),
                                  .repetition_penalty = ToOptional(options["repetitionPenalty"], ToNumber).value_or(1),
                                  .feeds = ToFeeds(options["feeds"])});
}

val Advance(Generation& generation) {
  const auto convert = [](const Generation::Advance& advance) {
    return Object(
        {{"token", advance.token ? FromInt(*advance.token) : val::undefined()}, {"ended", val(advance.ended)}});
  };
  return Begun([&] { return generation.BeginAdvance(); }, convert);
}

val Forward(Session& session, const val& feeds, bool aside) {
  return Begun([&] { return session.BeginForward(ToFeeds(feeds), aside); }, FromTensors);
}

val Backward(Session& session, const val& output_gradients, const val& inputs) {
  return Begun([&] { return session.BeginBackward(ToFeeds(output_gradients), ToNames(inputs)); }, FromTensors);
}

template <auto kRegister>
void RegisterSchedule(Session& session, const val& warmup_steps, const val& total_steps, double initial_rate) {
  (session.*kRegister)(ToInt(warmup_steps), ToInt(total_steps), initial_rate);
}

val GetGradient(Session& session, const val& name) {
  return Begun([&] { return session.BeginGetGradient(ToString(name)); }, FromTensor);
}

val ToBuffer(Session& session, bool only_trainable) {
  return Begun([&] { return session.BeginToBuffer(only_trainable); }, FromTensor);
}

void FromBuffer(Session& session, const val& buffer, const val& only_trainable) {
  session.FromBuffer(ToTensor(buffer).values<float>(),
                     ToOptional(only_trainable, [](const val& flag) { return flag.as<bool>(); }));
}

val GetWeights(Session& session) {
  return Begun([&] { return session.BeginGetWeights(); }, FromTensors);
}

val Choose(Session& session, const val& choice) { return FromNames(session.Choose(ToTrainable(choice))); }

val SetTrainable(Session& session, const val& parameters) {
  return Begun([&] { return session.BeginSetTrainable(ToNames(parameters)); });
}

// Saved runs hold them under these names.
constexpr std::array<std::pair<const char*, std::string Fingerprints::*>, 7> kFingerprints = {{
    {"model", &Fingerprints::model},
    {"loss", &Fingerprints::loss},
    {"optimizer", &Fingerprints::optimizer},
    {"trainable", &Fingerprints::trainable},
    {"trainingGraph", &Fingerprints::training_graph},
    {"batchNorm", &Fingerprints::batch_norm},
    {"dropout", &Fingerprints::dropout},
}};

val GetFingerprints(Session& session) {
  const Fingerprints prints = session.GetFingerprints();
  val object = val::object();
  for (const auto& [name, part] : kFingerprints) object.set(name, prints.*part);
  return object;
}

Fingerprints ToFingerprints(const val& from) {
  Fingerprints prints;
  for (const auto& [name, part] : kFingerprints) {
    if (from[name].isString()) prints.*part = ToString(from[name]);
  }
  return prints;
}

val Restore(Session& session, CheckpointState& saved, const val& run) {
  if (run.isUndefined()) return Begun([&] { return session.BeginRestore(saved); });
  return Begun([&] { return session.BeginRestoreRun(saved, ToFingerprints(run)); }, FromNames);
}

val Differences(const val& earlier, const val& present) {
  return FromNames(training::Differences(ToFingerprints(earlier), ToFingerprints(present)));
}

val ExportAdapter(Session& session) {
  return Begun([&] { return session.BeginExportAdapter(); }, std::identity());
}

bool HasChangedFileWeights(Session& session) {
  return session.checkpoint_state()->contents().weights.HasChangedFileWeights();
}

val TrainingStatus(Session& session) {
  return Object({{"seed", val(std::to_string(session.seed()))},
                 {"step", FromInt(session.checkpoint_state()->step())},
                 {"hasSchedule", val(session.checkpoint_state()->contents().optimizer.current().schedule.has_value())},
                 {"scheduleHasEnded", val(session.ScheduleHasEnded())}});
}

val ExportModel(Session& session, const val& options) {
  return Begun([&] { return session.BeginExportModel(ToExportOptions(options)); }, FromEncoder);
}

val ExportFiles(Session& session, const val& options) {
  return Begun([&] { return session.BeginExportFiles("model.onnx", ToExportOptions(options)); },
               [](std::vector<onnx::NamedEncoder> files) {
                 val encoders = val::object();
                 for (auto& [name, encoder] : files) encoders.set(name, FromEncoder(std::move(encoder)));
                 return encoders;
               });
}

val EstimateMemory(Session& session, const val& shapes) {
  const MemoryEstimate estimate = session.EstimateMemory(ToVector(shapes, [](const val& entry) {
    return NamedTensor{ToString(entry[0]), Tensor::Placeholder(DataType::kFloat32, ToShape(entry[1]))};
  }));
  return Object({{"totalBytes", FromInt(estimate.total_bytes)},
                 {"parameterBytes", FromInt(estimate.parameter_bytes)},
                 {"optimizerBytes", FromInt(estimate.optimizer_bytes)},
                 {"activationBytes", FromInt(estimate.activation_bytes)}});
}

val FromTimings(const std::vector<KernelTiming>& timings) {
  return Array(timings, [](const KernelTiming& timing) {
    return Object({{"kernel", val(timing.kernel)},
                   {"node", val(timing.origin)},
                   {"backward", val(timing.backward)},
                   {"milliseconds", val(timing.seconds * 1e3)},
                   {"flops", val(timing.flops)},
                   {"gflops", val(timing.seconds > 0 ? timing.flops / timing.seconds / 1e9 : 0.0)}});
  });
}

val Profile(Session& session, const val& feeds) {
  return Begun([&] { return session.BeginProfile(ToFeeds(feeds)); }, FromTimings);
}

}  // namespace

EMSCRIPTEN_BINDINGS(training_session) {
  emscripten::class_<Generation>("Generation")
      .smart_ptr<std::shared_ptr<Generation>>("GenerationPointer")
      .function("advance", kGuarded<Advance>);

  emscripten::class_<Session>("TrainingSession")
      .smart_ptr<std::shared_ptr<Session>>("TrainingSessionPointer")
      .class_function("create", kGuarded<Create>)
      .class_function("fromArtifacts", kGuarded<FromArtifacts>)
      .class_function("checkOptions",
                      kGuarded<[](const val& given) { training::CheckOptions(ToTrainingOptions(given)); }>)
      .class_function("differences", kGuarded<Differences>)
      .class_function("metrics", kGuarded<Metrics>)
      .function("info", kGuarded<Info>)
      .function("checkpointState", kGuarded<[](Session& self) { return self.checkpoint_state(); }>)
      .function("step", kGuarded<Step>)
      .function("findNonFinite", kGuarded<FindNonFinite>)
      .function("trainStep", kGuarded<TrainStep>)
      .function("runFrozenPart", kGuarded<RunFrozenPart>)
      .function("isFrozenPartCostly", kGuarded<IsFrozenPartCostly>)
      .function("evalStep", kGuarded<EvalStep>)
      .function("evaluate", kGuarded<Evaluate>)
      .function("requireMetrics",
                kGuarded<[](Session& self, const val& names) { self.RequireMetrics(ToNames(names)); }>)
      .function("predict", kGuarded<Predict>)
      .function("classify", kGuarded<Classify>)
      .function("startGeneration", kGuarded<StartGeneration>)
      .function("exportAdapter", kGuarded<ExportAdapter>)
      .function("hasChangedFileWeights", kGuarded<HasChangedFileWeights>)
      .function("forward", kGuarded<Forward>)
      .function("backward", kGuarded<Backward>)
      .function("optimizerStep", kGuarded<OptimizerStep>)
      .function("lazyResetGrad", kGuarded<[](Session& self) { self.LazyResetGrad(); }>)
      .function("setLearningRate", kGuarded<[](Session& self, double rate) { self.SetLearningRate(rate); }>)
      .function("getLearningRate", kGuarded<[](Session& self) { return self.GetLearningRate(); }>)
      .function("resetOptimizer", kGuarded<[](Session& self) { self.ResetOptimizer(); }>)
      .function("registerLinearLRScheduler", kGuarded<RegisterSchedule<&Session::RegisterLinearLRScheduler>>)
      .function("registerCosineLRScheduler", kGuarded<RegisterSchedule<&Session::RegisterCosineLRScheduler>>)
      .function("schedulerStep", kGuarded<[](Session& self) { self.SchedulerStep(); }>)
      .function("getGradient", kGuarded<GetGradient>)
      .function("toBuffer", kGuarded<ToBuffer>)
      .function("fromBuffer", kGuarded<FromBuffer>)
      .function("getWeights", kGuarded<GetWeights>)
      .function("setWeights", kGuarded<[](Session& self, const val& weights) { self.SetWeights(ToFeeds(weights)); }>)
      .function("choose", kGuarded<Choose>)
      .function("setTrainable", kGuarded<SetTrainable>)
      .function("restore", kGuarded<Restore>)
      .function("makeRoomToUpdate", kGuarded<[](Session& self) { return self.MakeRoomToUpdate(); }>)
      .function("makeRoomToRestore", kGuarded<[](Session& self) { self.MakeRoomToRestore(); }>)
      .function("fingerprints", kGuarded<GetFingerprints>)
      .function("trainingStatus", kGuarded<TrainingStatus>)
      .function("exportModel", kGuarded<ExportModel>)
      .function("exportFiles", kGuarded<ExportFiles>)
      .function("checkpointBytes",
                kGuarded<[](Session& self, bool best) { return FromInt(self.CheckpointBytes(best)); }>)
      .function("estimateMemory", kGuarded<EstimateMemory>)
      .function("profile", kGuarded<Profile>);
}

}  // namespace ontrain::bindings
