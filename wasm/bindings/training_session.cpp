#include "training/training_session.h"

#include <emscripten/bind.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings/convert.h"
#include "bindings/custom_ops.h"
#include "bindings/files.h"
#include "bindings/guard.h"
#include "bindings/lora_adapter.h"
#include "bindings/options.h"

namespace ontrain::bindings {
namespace {

using Session = TrainingSession;

std::shared_ptr<Session> Create(ModelReader& reader, const val& given, const val& state) {
  TrainingOptions options = ToTrainingOptions(given);
  options.registry = lowering::RegistryWith(ToCustomOps(given["customOps"]));
  options.adapter = ToAdapterChoice(given["adapter"]).value_or(nullptr);
  if (!state.isUndefined()) options.checkpoint_state = state.as<std::shared_ptr<CheckpointState>>();
  return std::make_shared<Session>(std::move(reader.model()), std::move(options));
}

std::shared_ptr<Session> FromArtifacts(ModelReader& train_model, const val& given, const val& state) {
  const auto take = [](const val& reader) { return std::move(reader.as<ModelReader&>().model()); };
  return std::make_shared<Session>(Artifacts{.checkpoint_state = state.as<std::shared_ptr<CheckpointState>>(),
                                             .train_model = std::move(train_model.model()),
                                             .eval_model = ToOptional(given["evalModel"], take),
                                             .optimizer_model = ToOptional(given["optimizerModel"], take),
                                             .registry = lowering::RegistryWith(ToCustomOps(given["customOps"])),
                                             .seed = ToTrainingOptions(given).seed});
}

val Info(Session& session) {
  const auto names = [&](bool training) {
    return Object(
        {{"inputs", FromNames(session.InputNames(training))}, {"outputs", FromNames(session.OutputNames(training))}});
  };
  const std::optional<int64_t> batch_size = session.FixedBatchSize();
  return Object({{"parameters", FromParameters(session.Parameters())},
                 {"training", names(true)},
                 {"inference", names(false)},
                 {"hasFrozenPart", val(session.HasFrozenPart())},
                 {"fixedBatchSize", batch_size ? FromInt(*batch_size) : val::undefined()}});
}

val FromResult(const StepResult& result) {
  return Object({{"loss", val(result.loss)}, {"outputs", FromTensors(result.outputs)}});
}

val Step(Session& session, const val& batches) {
  const double rate = session.GetLearningRate();
  return Object({{"loss", val(session.Step(ToVector(batches, ToFeeds)))}, {"learningRate", val(rate)}});
}

val TrainStep(Session& session, const val& feeds, const val& outputs) {
  return FromResult(session.TrainStep(ToFeeds(feeds), {.outputs = ToNames(outputs)}));
}

val EvalStep(Session& session, const val& feeds, const val& outputs) {
  return FromResult(session.EvalStep(ToFeeds(feeds), ToOptional(outputs, ToNames)));
}

val RunFrozenPart(Session& session, const val& feeds) { return FromTensors(session.RunFrozenPart(ToFeeds(feeds))); }

val FromLossSum(const LossSum& loss) {
  return Object(
      {{"sum", val(loss.sum)}, {"count", val(loss.count)}, {"weight", val(loss.weight)}, {"mean", val(loss.mean)}});
}

val Evaluate(Session& session, const val& feeds) {
  const EvaluationSums sums = session.Evaluate(ToFeeds(feeds));
  return Object({{"losses", Array(sums.losses, FromLossSum)},
                 {"hasAccuracy", val(sums.has_accuracy)},
                 {"correct", FromInt(sums.correct)},
                 {"counted", FromInt(sums.counted)}});
}

val Predict(Session& session, const val& feeds, const val& options) {
  return FromTensors(session.Predict(ToFeeds(feeds), {.outputs = ToOptional(options["outputs"], ToNames),
                                                      .adapter = ToAdapterChoice(options["adapter"])}));
}

std::shared_ptr<Generation> StartGeneration(Session& session, const val& prompt, const val& options) {
  return session.StartGeneration(
      ToVector(prompt, ToInt),
      {.max_new_tokens = ToInt(options["maxNewTokens"]),
       .temperature = ToOptional(options["temperature"], [](const val& number) { return number.as<double>(); }),
       .top_k = ToOptional(options["topK"], ToInt),
       .stop_tokens = ToVector(options["stopTokens"], ToInt),
       .adapter = ToAdapterChoice(options["adapter"])});
}

val NextToken(Generation& generation) {
  const std::optional<int64_t> token = generation.NextToken();
  return token ? FromInt(*token) : val::undefined();
}

val Forward(Session& session, const val& feeds) { return FromTensors(session.Forward(ToFeeds(feeds))); }

val Backward(Session& session, const val& output_gradients, const val& inputs) {
  return FromTensors(session.Backward(ToFeeds(output_gradients), ToNames(inputs)));
}

template <auto kRegister>
void RegisterSchedule(Session& session, const val& warmup_steps, const val& total_steps, double initial_rate) {
  (session.*kRegister)(ToInt(warmup_steps), ToInt(total_steps), initial_rate);
}

val GetGradient(Session& session, const val& name) { return FromTensor(session.GetGradient(ToString(name))); }

val ToBuffer(Session& session, bool only_trainable) { return FromTensor(session.ToBuffer(only_trainable)); }

void FromBuffer(Session& session, const val& buffer, const val& only_trainable) {
  session.FromBuffer(ToTensor(buffer).values<float>(),
                     ToOptional(only_trainable, [](const val& flag) { return flag.as<bool>(); }));
}

val GetFingerprints(Session& session) {
  const Fingerprints prints = session.GetFingerprints();
  return Object({{"model", val(prints.model)},
                 {"loss", val(prints.loss)},
                 {"optimizer", val(prints.optimizer)},
                 {"trainable", val(prints.trainable)}});
}

val TrainingStatus(Session& session) {
  return Object({{"seed", val(std::to_string(session.seed()))},
                 {"step", FromInt(session.checkpoint_state()->step())},
                 {"scheduleHasEnded", val(session.ScheduleHasEnded())}});
}

val ExportModel(Session& session, const val& options) {
  return FromEncoder(session.ExportModelForInferencing(ToExportOptions(options)));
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

val Profile(Session& session, const val& feeds) {
  return Array(session.Profile(ToFeeds(feeds)), [](const cpu::KernelTiming& timing) {
    return Object({{"kernel", val(timing.kernel)},
                   {"node", val(timing.origin)},
                   {"backward", val(timing.backward)},
                   {"milliseconds", val(timing.seconds * 1e3)},
                   {"flops", val(timing.flops)},
                   {"gflops", val(timing.seconds > 0 ? timing.flops / timing.seconds / 1e9 : 0.0)}});
  });
}

}  // namespace

EMSCRIPTEN_BINDINGS(training_session) {
  emscripten::class_<Generation>("Generation")
      .smart_ptr<std::shared_ptr<Generation>>("GenerationPointer")
      .function("nextToken", kGuarded<NextToken>);

  emscripten::class_<Session>("TrainingSession")
      .smart_ptr<std::shared_ptr<Session>>("TrainingSessionPointer")
      .class_function("create", kGuarded<Create>)
      .class_function("fromArtifacts", kGuarded<FromArtifacts>)
      .function("info", kGuarded<Info>)
      .function("checkpointState", kGuarded<[](Session& self) { return self.checkpoint_state(); }>)
      .function("step", kGuarded<Step>)
      .function("trainStep", kGuarded<TrainStep>)
      .function("runFrozenPart", kGuarded<RunFrozenPart>)
      .function("evalStep", kGuarded<EvalStep>)
      .function("evaluate", kGuarded<Evaluate>)
      .function("predict", kGuarded<Predict>)
      .function("startGeneration", kGuarded<StartGeneration>)
      .function("exportAdapter", kGuarded<[](Session& self) { return self.ExportAdapter(); }>)
      .function("forward", kGuarded<Forward>)
      .function("backward", kGuarded<Backward>)
      .function("optimizerStep", kGuarded<[](Session& self) { self.OptimizerStep(); }>)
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
      .function("restore", kGuarded<[](Session& self, CheckpointState& saved) { self.Restore(saved); }>)
      .function("fingerprints", kGuarded<GetFingerprints>)
      .function("trainingStatus", kGuarded<TrainingStatus>)
      .function("exportModel", kGuarded<ExportModel>)
      .function("estimateMemory", kGuarded<EstimateMemory>)
      .function("profile", kGuarded<Profile>);
}

}  // namespace ontrain::bindings
