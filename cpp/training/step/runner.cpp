#include "training/step/runner.h"

#include <bit>

#include "base/error.h"
#include "base/random.h"
#include "training/step/row_gradient.h"

namespace ontrain::training {

std::shared_ptr<const CompiledPass> Runner::Prepare(const Pass& pass, FunctionRef<void(Draft&, CompiledPass&)> build) {
  PlanKey key = pass.key;
  key.Add(pass.training ? "training" : "inference").Add(Shape{state_.halves});
  if (pass.probed) key.Add("probed");
  if (pass.overlay != nullptr) key.Add(pass.overlay->edits.head_prefix).Add(pass.overlay->edits.Settings().Describe());
  if (std::shared_ptr<const CompiledPass> known = passes_.Find(key, pass.feeds)) return known;

  const auto compiled = std::make_shared<CompiledPass>();
  Names consulted_feeds;
  const auto compile = [&](bool recompute) {
    Draft draft(spec_, state_.weights, pass);
    build(draft, *compiled = {});
    compiled->plan = state_.backend->Prepare(draft.Finish(state_.backend->plan_limits(), recompute));
    consulted_feeds = draft.ConsultedFeeds();
  };
  compile(spec_.recompute);
  if (pass.training && !spec_.recompute && spec_.recompute_if_needed && !Fits(*compiled->plan)) compile(true);
  if (std::vector<GradientForm> reached = GradientsOf(compiled->plan->plan()); !reached.empty())
    compiled->update = PrepareUpdate({spec_.optimizer, std::move(reached), spec_.optimizer.proximal != 0});
  if (pass.cached) passes_.Insert(std::move(key), compiled, pass.feeds, consulted_feeds);
  return compiled;
}

bool Runner::Fits(const backend::PreparedPlan& step) const {
  // The first step also allocates the gradients and, unless a checkpoint has brought them, the moments.
  const int64_t copies = state_.optimizer.moments.empty() ? spec_.optimizer.copies() : 0;
  const int64_t pending = has_trained_ ? 0 : GradientBytes(spec_, step.plan(), copies);
  return step.arena_bytes() <= state_.backend->RoomFor(arena_.get(), pending);
}

std::shared_ptr<backend::PreparedPlan> Runner::PrepareOnce(PlanKey key, FunctionRef<Plan()> compile) {
  std::shared_ptr<backend::PreparedPlan> plan = updates_.Find(key);
  if (!plan) updates_.Insert(std::move(key), plan = state_.backend->Prepare(compile()));
  return plan;
}

std::shared_ptr<backend::PreparedPlan> Runner::PrepareUpdate(const UpdateForm& form) {
  PlanKey key(form.proximal ? "proximal update" : "update");
  Shape sizes;
  for (const auto& [parameter, dense, rows] : form.gradients) {
    key.Add(parameter);
    sizes.insert(sizes.end(), {dense ? 1 : 0, rows.value_or(-1)});
  }
  return PrepareOnce(key.Add(sizes), [&] { return CompileUpdate(spec_, form, state_.backend->plan_limits()); });
}

std::shared_ptr<backend::PreparedPlan> Runner::PrepareRowSum(const Shape& table, int64_t first_count,
                                                             int64_t second_count) {
  return PrepareOnce(PlanKey("row sum").Add(table).Add(Shape{first_count, second_count}),
                     [&] { return CompileRowSum(table, first_count, second_count, state_.backend->plan_limits()); });
}

Run Runner::Bind(const std::shared_ptr<backend::PreparedPlan>& plan, const Pass& pass) {
  for (const auto& [name, tensor] : pass.feeds) {
    if (!tensor.has_data() && !pass.has_resident_feeds)
      Fail(ErrorCode::kInvalidArgument, "The input \"", name, "\" has no data.");
  }
  backend::Backend& backend = *state_.backend;
  if (!arena_) arena_ = backend.NewArena();
  ++arena_uses_;
  has_trained_ = has_trained_ || plan->plan().backward_begin < plan->plan().instructions.size();
  Run run{plan,
          std::vector<backend::Handle>(plan->plan().signature.slots.size()),
          arena_,
          {.part = backend::RunOptions::Part::kForward}};
  ForEachSlot(run, Slot::Role::kFeed, [&](const Slot& slot, backend::Handle& tensor) {
    if (const Tensor& feed = *FindTensor(pass.feeds, slot.name); feed.has_data()) tensor = backend.Adopt(feed);
  });
  ForEachSlot(run, Slot::Role::kWeight, [&](const Slot& slot, backend::Handle& tensor) {
    tensor = state_.WeightOf(slot.name, !pass.training && !pass.current_weights);
  });
  ForEachSlot(run, Slot::Role::kArgument, [&](const Slot& slot, backend::Handle& tensor) {
    const Tensor* given = FindTensor(pass.arguments, slot.name);
    if (given == nullptr && pass.overlay != nullptr) given = FindTensor(pass.overlay->tensors, slot.name);
    if (given != nullptr) tensor = backend.Adopt(*given);
    if (slot.name != kRandomKey) return;
    tensor = backend.Adopt(
        Tensor::FromInts({2}, {std::bit_cast<int64_t>(state_.progress.seed.value_or(0)), NumberOf(pass)}));
  });
  return run;
}

// Inference draws fresh numbers without moving the state. Counting from the last training pass gives a resumed run the
// validation losses of an unbroken one.
int64_t Runner::NumberOf(const Pass& pass) {
  if (pass.training) return pass.number;
  if (std::exchange(inferred_after_, state_.progress.passes) != state_.progress.passes) inferences_ = 0;
  return std::bit_cast<int64_t>(MixKey(inferred_after_, inferences_++));
}

std::shared_ptr<const CompiledPass> Runner::PrepareValues(Pass& pass, const Names& wanted) {
  pass.key = PlanKey("values").Add(wanted);
  return Prepare(pass, [&](Draft& draft, CompiledPass&) {
    const std::vector<Value> values = draft.Apply(draft.Inputs(), wanted);
    for (size_t i = 0; i < wanted.size(); ++i) draft.Output(wanted[i], values[i]);
  });
}

backend::Pending<Feeds> Runner::Infer(Pass pass, const Names& wanted) {
  const std::shared_ptr<const CompiledPass> compiled = PrepareValues(pass, wanted);
  backend::Job job;
  job.Run(Bind(compiled->plan, pass));
  Downloads outputs(job, wanted);
  return Submit<Feeds>(std::move(job), [outputs = std::move(outputs)](backend::Outcome& outcome) mutable {
    return outputs.Take(outcome);
  });
}

void Runner::ReleaseArena() {
  arena_ = nullptr;
  has_trained_ = false;
  ++arena_uses_;
}

void Runner::Retire() {
  ReleaseArena();
  passes_ = decltype(passes_)();
  updates_ = decltype(updates_)();
}

Downloads::Downloads(backend::Job& job, const Names& names, std::string_view prefix) {
  for (const std::string& name : names) {
    tensors_.push_back({name, {}});
    tickets_.push_back(job.DownloadOutput(Text(prefix, name)));
  }
}

Feeds Downloads::Take(backend::Outcome& outcome) {
  outcome.ThrowIfFailed();
  for (size_t i = 0; i < tensors_.size(); ++i) tensors_[i].tensor = outcome.Take(tickets_[i]);
  return std::move(tensors_);
}

int64_t GradientBytes(const TrainingSpec& spec, const Plan& plan, int64_t copies) {
  int64_t bytes = 0;
  for (const auto& [parameter, dense, rows] : GradientsOf(plan)) {
    Shape shape = spec.weights.at(parameter).dims;
    bytes += copies * ByteCount(DataType::kFloat32, shape);
    if (rows) shape[0] = *rows;
    bytes += ByteCount(DataType::kFloat32, shape);
  }
  return bytes;
}

void ForEachSlot(Run& run, Slot::Role role, FunctionRef<void(const Slot&, backend::Handle&)> visit) {
  const std::vector<Slot>& slots = run.plan->plan().signature.slots;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].role == role && (slots[i].in_forward || slots[i].in_backward)) visit(slots[i], run.slots[i]);
  }
}

}  // namespace ontrain::training
