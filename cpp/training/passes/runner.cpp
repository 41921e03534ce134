#include "training/passes/runner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "compiler/recognize.h"

namespace ontrain::training {
namespace {

std::string KeyOf(const Pass& pass) {
  std::string key = pass.purpose;
  key += pass.training ? 'T' : 'I';
  for (const NamedTensor& input : pass.inputs) key.append(1, '\0').append(input.name);
  for (const std::string& name : pass.wanted) key.append(1, '\1').append(name);
  if (pass.overlay != nullptr) {
    key.append(1, '\2').append(pass.overlay->edits.head_prefix).append(pass.overlay->edits.Settings().Describe());
  }
  return key;
}

void RequireInputs(const Pass& pass, const onnx::Model& model, const ModelInputs& inputs) {
  if (pass.inputs.size() == inputs.all().size()) return;
  const NameSet needed = NeededNames(model.graph, pass.wanted);
  Names missing;
  for (const ModelInputs::Input& input : inputs.all()) {
    if (needed.contains(input.name) && FindTensor(pass.inputs, input.name) == nullptr) missing.push_back(input.name);
  }
  // The others follow from the lead.
  if (const auto* lead = inputs.Lead(); lead != nullptr && Contains(missing, lead->name)) {
    std::erase_if(missing, [&](const auto& name) { return inputs.Find(name)->role != ModelInputs::Role::kPlain; });
  }
  if (missing.empty()) return;
  Fail(ErrorCode::kInvalidArgument, "The feeds lack the input", missing.size() > 1 ? "s " : " ", Quoted(missing), ".");
}

std::string DescribeShapes(const Feeds& inputs, const ModelInputs& declared) {
  std::string text;
  for (const auto& [name, tensor] : inputs) {
    const ModelInputs::Input* input = declared.Find(name);
    if (input == nullptr || input->role == ModelInputs::Role::kPast) continue;
    text += Text(text.empty() ? " The inputs were " : ", ", "\"", name, "\" ", tensor.shape());
  }
  return text.empty() ? text : text + ".";
}

}  // namespace

void Runner::Bind(const Pass& pass, Draft& draft) const {
  for (const auto& [name, tensor] : pass.inputs)
    draft.bindings.emplace(name, draft.graph.Feed(draft.next_slot++, tensor));
  const std::vector<ParameterInfo>& parameters = model_.parameters();
  const auto count = static_cast<int>(model_.tensors().size());
  for (size_t i = 0; i < model_.tensors().size(); ++i) {
    const TrainableModel::Bound& bound = model_.tensors()[i];
    const int slot = draft.next_slot;
    const Value value = draft.Extra(DataType::kFloat32, bound.tensor->value.shape());
    draft.bindings.emplace(bound.name, value);
    if (!pass.training || i >= parameters.size() || !parameters[i].trainable) continue;
    draft.goals.accumulators.push_back({value, slot + count});
    draft.trainable_nodes.resize(static_cast<size_t>(value.node().id), false);
    draft.trainable_nodes.push_back(true);
  }
  draft.next_slot += static_cast<int>(parameters.size());
}

std::vector<lowering::BatchStatistics> Runner::LowerInto(const Pass& pass, Draft& draft) const {
  const TrainingOptions& settings = model_.options();
  const ModelInputs& inputs = model_.inputs(pass.training);
  lowering::Options options;
  options.registry = settings.registry.get();
  options.rewrite = Recognize;
  const Value key = draft.Extra(DataType::kInt64, {2});
  if (pass.training && settings.dropout) options.dropout_key = key;
  const bool always = settings.given && settings.given->ort_batch_norm;
  if (pass.training && !settings.freeze_batch_norm && (always || inputs.FixedBatchSize() != 1)) {
    options.uses_batch_statistics = [&](const onnx::Node&, Value scale) { return always || draft.Trains(scale); };
  }

  std::optional<onnx::Model> overlaid;
  if (pass.overlay != nullptr) {
    pass.overlay->edits.ApplyTo(overlaid.emplace(model_.file()), LoraForm::kInference);
    for (const auto& [name, tensor] : pass.overlay->tensors) {
      draft.bindings.emplace(name, draft.Extra(DataType::kFloat32, tensor.shape()));
    }
  }
  const onnx::Model& model = overlaid ? *overlaid : model_.edited(pass.training);
  for (const std::string& name : pass.wanted) RequireValue(model.graph, name, "The list of outputs");
  RequireInputs(pass, model, inputs);
  try {
    lowering::Lowered lowered = lowering::Lower(draft.graph, model, draft.bindings, pass.wanted, options);
    draft.values = std::move(lowered.values);
    return std::move(lowered.batch_statistics);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Fail(error.code(), error.what(), DescribeShapes(pass.inputs, inputs));
  }
}

Program Runner::Prepare(const Pass& pass, FunctionRef<void(Draft&, ProgramNotes&)> finish) {
  std::string key = KeyOf(pass);
  std::vector<Tensor> feeds;
  for (const NamedTensor& input : pass.inputs) feeds.push_back(input.tensor);
  if (std::shared_ptr<cpu::Executable> known = plans_.Find(key, feeds)) {
    for (const Noted& noted : noted_) {
      if (noted.executable.lock() == known) return {std::move(known), noted.notes};
    }
  }

  const auto notes = std::make_shared<ProgramNotes>();
  Draft draft;
  Bind(pass, draft);
  const std::vector<lowering::BatchStatistics> statistics = LowerInto(pass, draft);
  finish(draft, *notes);
  notes->statistics = AddStatisticsOutputs(statistics, model_, draft.goals.outputs);
  if (draft.goals.seeds.empty()) draft.goals.accumulators.clear();
  draft.goals.recompute = model_.options().recompute;
  Plan plan = Compile(draft.graph, draft.goals);
  for (const int slot : plan.accumulated_slots) {
    notes->reached.push_back(static_cast<size_t>(slot) - pass.inputs.size() - model_.tensors().size());
  }
  if (!pass.cached) return {std::make_shared<cpu::Executable>(std::move(plan)), notes};

  std::erase_if(noted_, [](const Noted& noted) { return noted.executable.expired(); });
  noted_.reserve(noted_.size() + 1);
  Program program{plans_.Insert(std::move(key), feeds, draft.graph.consulted_slots(), std::move(plan)), notes};
  noted_.push_back({program.executable, notes});
  return program;
}

void Runner::FillSlots(const Pass& pass, const GradientStore* gradients) {
  slots_.clear();
  for (const NamedTensor& input : pass.inputs) slots_.push_back(input.tensor.data<std::byte>());
  for (const TrainableModel::Bound& bound : model_.tensors()) slots_.push_back(bound.tensor->value.data<std::byte>());
  for (size_t i = 0; i < model_.parameters().size(); ++i)
    slots_.push_back(gradients != nullptr ? gradients->data(i) : nullptr);
  key_ = {model_.state().run.seed.value_or(0), static_cast<uint64_t>(pass.number)};
  slots_.push_back(reinterpret_cast<std::byte*>(key_.data()));
  if (pass.overlay != nullptr) {
    for (const NamedTensor& tensor : pass.overlay->tensors) slots_.push_back(tensor.tensor.data<std::byte>());
  }
  for (const Tensor& extra : pass.extras) slots_.push_back(extra.data<std::byte>());
}

void Runner::RunForward(const Program& program, const Pass& pass, std::vector<cpu::KernelTiming>* timings) {
  for (const auto& [name, tensor] : pass.inputs) {
    if (!tensor.has_data()) Fail(ErrorCode::kInvalidArgument, "The input \"", name, "\" has no data.");
  }
  ++runs_;
  FillSlots(pass, nullptr);
  program.executable->Run(slots_, arena_, {cpu::RunOptions::Part::kForward}, timings);
}

void Runner::RunBackward(const Program& program, const Pass& pass, GradientStore& gradients,
                         std::vector<cpu::KernelTiming>* timings) {
  ++runs_;
  gradients.Accumulate(program.notes->reached, [&](bool reset) {
    FillSlots(pass, &gradients);
    program.executable->Run(slots_, arena_, {cpu::RunOptions::Part::kBackward, reset}, timings);
  });
}

std::vector<NamedTensor> Runner::Infer(const Pass& pass) {
  const Program program = Prepare(pass, [](Draft& draft, ProgramNotes&) { draft.goals.outputs = draft.values; });
  RunForward(program, pass);
  return OutputsOf(program, pass.wanted);
}

std::vector<NamedTensor> OutputsOf(const Program& program, const Names& names, size_t first) {
  std::vector<NamedTensor> outputs;
  for (const std::string& name : names) outputs.push_back({name, program.executable->Output(first++)});
  return outputs;
}

}  // namespace ontrain::training
