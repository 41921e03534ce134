#include "training/generation/key_value_cache.h"

#include <algorithm>
#include <utility>

#include "backend/host.h"
#include "base/error.h"
#include "graph/ops.h"
#include "onnx/graph_tools.h"

namespace ontrain::training {
namespace {

using Input = ModelInputs::Input;

// The argument into which a plan stores the new values of a past input.
std::string KeptName(const Input& past) { return "kept " + past.name; }

bool HasNode(const onnx::Graph& graph, bool (*is_wanted)(const onnx::Node&)) {
  const std::vector<const onnx::Graph*> graphs = AllGraphs(graph);
  return std::any_of(graphs.begin(), graphs.end(), [&](const onnx::Graph* inner) {
    return std::any_of(inner->nodes.begin(), inner->nodes.end(), is_wanted);
  });
}

// A model may leave the number of heads or features free. Its first results tell them.
void RequireFeedsBack(const Input& past, Value present) {
  bool fits = present.type() == past.type && present.rank() == std::ssize(*past.dims);
  for (int axis = 0; fits && axis < present.rank(); ++axis) {
    const int64_t size = axis == 0 ? 1 : past.dims->at(axis).size;
    fits = axis == past.time_axis || size < 0 || size == present.dim(axis);
  }
  if (fits) return;
  Fail(ErrorCode::kUnsupported, "generate cannot feed \"", past.present, "\" ", present.shape(), " back as \"",
       past.name, "\". Export the model without a cache.");
}

}  // namespace

KeyValueCache::KeyValueCache(const ModelInputs& inputs, const onnx::Graph& graph)
    : is_windowed_(
          HasNode(graph, [](const onnx::Node& node) { return IntAttribute(node, "sliding_window_cache", 0) != 0; })) {
  const Names outputs = NamesOf(graph.outputs);
  for (const Input& input : inputs.all()) {
    if (input.role == ModelInputs::Role::kPast) entries_.push_back({&input});
  }
  const auto lacks_output = [&](const Entry& entry) { return !Contains(outputs, entry.past->present); };
  const auto is_of_encoder = [](const Entry& entry) { return entry.past->IsPastOfEncoder(); };
  if (std::ranges::any_of(entries_, lacks_output) || std::ranges::all_of(entries_, is_of_encoder)) entries_.clear();
  for (int64_t i = 0; i < std::ssize(entries_); ++i) {
    by_slot_[entries_[i].past->name] = by_slot_[KeptName(*entries_[i].past)] = i;
  }
  const bool has_mask = inputs.Find(kDecoderTokens) == nullptr && inputs.Find(InputRole::kMask) != nullptr;
  if (HasNode(graph, [](const onnx::Node& node) { return node.op_type == "GroupQueryAttention"; })) {
    free_slots_ = has_mask ? FreeSlots::kFilled : FreeSlots::kNone;
  } else {
    free_slots_ = has_mask && inputs.Find(InputRole::kPositions) != nullptr ? FreeSlots::kPadding : FreeSlots::kOpen;
  }
}

Shape KeyValueCache::Entry::ShapeWith(int64_t slots) const {
  Shape shape = values->shape();
  if (!past->IsPastOfEncoder()) shape[past->time_axis] = slots;
  return shape;
}

Feeds KeyValueCache::PastInputs(const Use& use) const {
  Feeds feeds;
  for (const Entry& entry : entries_) {
    const Input& past = *entry.past;
    if (length_ > 0) {
      feeds.push_back({past.name, Tensor::Placeholder(past.type, entry.ShapeWith(use.slots))});
    } else if (!past.IsPastOfEncoder()) {
      feeds.push_back({past.name, Tensor(past.type, PastShape(past, 1, 0))});
    }
  }
  return feeds;
}

Names KeyValueCache::Presents() const {
  Names names;
  for (const Entry& entry : entries_) {
    if (length_ == 0 || !entry.past->IsPastOfEncoder()) names.push_back(entry.past->present);
  }
  return names;
}

void KeyValueCache::Keep(Draft& draft, std::span<const Value> presents, const Use& use) const {
  const lowering::Bindings inputs = draft.Inputs();
  const int64_t count = use.is_in_place ? use.slots : use.length;
  auto next = presents.begin();
  for (const Entry& entry : entries_) {
    const Input& past = *entry.past;
    if (length_ > 0 && past.IsPastOfEncoder()) continue;
    Value kept = *next++;
    RequireFeedsBack(past, kept);
    if (!past.IsPastOfEncoder()) {
      const int64_t start = free_slots_ == FreeSlots::kPadding ? kept.dim(past.time_axis) - count : 0;
      kept = Slice(kept, past.time_axis, start, count);
    }
    draft.Store(use.is_in_place ? inputs.at(past.name) : draft.Argument(KeptName(past), past.type, kept.shape()), kept);
  }
}

void KeyValueCache::Resize(Runner& runner, backend::Job& job, int64_t slots) {
  backend::Backend& backend = *runner.state().backend;
  PlanBuilder builder(backend::EvaluateOnHost);
  std::vector<backend::Handle> tensors;
  for (Entry& entry : entries_) {
    const Input& past = *entry.past;
    if (past.IsPastOfEncoder()) continue;
    const Value values = builder.Argument(past.name, past.type, entry.values->shape());
    Shape before(values.rank(), 0);
    Shape after = before;
    (free_slots_ == FreeSlots::kPadding ? before : after)[past.time_axis] = slots - slots_;
    const Value resized = PadWithZeros(values, before, after);
    builder.Store(builder.Argument(KeptName(past), past.type, resized.shape()), resized);
    tensors.push_back(entry.values);
    tensors.push_back(entry.values = backend.Allocate(past.type, resized.shape()));
  }
  Run run = runner.Bind(backend.Prepare(builder.Compile({.limits = backend.plan_limits()})), {});
  run.slots = std::move(tensors);
  job.Run(std::move(run));
}

void KeyValueCache::AddRun(Runner& runner, backend::Job& job, Run run, const Use& use) {
  // First, so that a failure from here on leaves it ahead of its tokens.
  const bool has_past = std::exchange(length_, is_usable() ? use.length : 0) > 0;
  if (has_past && use.slots != slots_) Resize(runner, job, use.slots);
  slots_ = use.is_in_place ? use.slots : length_;
  const auto values_of = [&](const Slot& slot) -> backend::Handle& { return entries_[by_slot_.at(slot.name)].values; };
  ForEachSlot(run, Slot::Role::kFeed, [&](const Slot& slot, backend::Handle& tensor) {
    if (!tensor && by_slot_.contains(slot.name)) tensor = values_of(slot);
  });
  ForEachSlot(run, Slot::Role::kArgument, [&](const Slot& slot, backend::Handle& tensor) {
    if (!tensor) tensor = values_of(slot) = runner.state().backend->Allocate(slot.type, slot.shape);
  });
  job.Run(std::move(run));
}

void KeyValueCache::Clear() {
  length_ = 0;
  for (Entry& entry : entries_) entry.values = nullptr;
}

}  // namespace ontrain::training
