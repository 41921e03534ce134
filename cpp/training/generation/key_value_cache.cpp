#include "training/generation/key_value_cache.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "onnx/graph_tools.h"

namespace ontrain::training {
namespace {

// Copies `count` positions along `axis`, between tensors that agree on the other axes, or within one.
void MovePositions(const Tensor& from, int64_t start, const Tensor& to, int64_t place, int64_t count, int axis) {
  const int64_t bytes = Product(to.shape(), axis + 1, to.rank()) * SizeOf(to.type());
  for (int64_t row = 0; count > 0 && row < Product(to.shape(), 0, axis); ++row) {
    std::memmove(to.data<std::byte>() + (((row * to.shape()[axis]) + place) * bytes),
                 from.data<std::byte>() + (((row * from.shape()[axis]) + start) * bytes),
                 static_cast<size_t>(count * bytes));
  }
}

bool HasNode(const onnx::Graph& graph, bool (*is_wanted)(const onnx::Node&)) {
  const std::vector<const onnx::Graph*> graphs = AllGraphs(graph);
  return std::any_of(graphs.begin(), graphs.end(), [&](const onnx::Graph* inner) {
    return std::any_of(inner->nodes.begin(), inner->nodes.end(), is_wanted);
  });
}

// The shape of an entry with so many slots.
Shape WithSlots(const KeyValueCache::Entry& entry, int64_t slots) {
  Shape shape = entry.values.shape();
  shape[entry.past->time_axis] = slots;
  return shape;
}

// A model may leave the number of heads or features free. Its first results tell them.
void LearnFreeSizes(KeyValueCache::Entry& entry, const Shape& fresh) {
  Shape shape = WithSlots(entry, 0);
  for (int axis = 1; axis < std::ssize(shape) && fresh.size() == shape.size(); ++axis) {
    if (axis != entry.past->time_axis && entry.past->dims->at(axis).size < 0) shape[axis] = fresh[axis];
  }
  entry.values = Tensor(entry.past->type, shape);
}

}  // namespace

KeyValueCache::KeyValueCache(const ModelInputs& inputs, const onnx::Graph& graph)
    : is_windowed_(
          HasNode(graph, [](const onnx::Node& node) { return IntAttribute(node, "sliding_window_cache", 0) != 0; })) {
  const Names outputs = NamesOf(graph.outputs);
  for (const ModelInputs::Input& input : inputs.all()) {
    if (input.role != ModelInputs::Role::kPast) continue;
    (input.IsPastOfEncoder() ? encoder_entries_ : entries_)
        .push_back({&input, input.present, Tensor(input.type, PastShape(input, 1, 0))});
  }
  const auto lacks_output = [&](const Entry& entry) { return !Contains(outputs, entry.present); };
  if (std::ranges::any_of(entries_, lacks_output) || std::ranges::any_of(encoder_entries_, lacks_output)) {
    entries_.clear();
    encoder_entries_.clear();
  }
  const bool has_mask = inputs.Find(kDecoderTokens) == nullptr && inputs.Find(InputRole::kMask) != nullptr;
  if (HasNode(graph, [](const onnx::Node& node) { return node.op_type == "GroupQueryAttention"; })) {
    free_slots_ = has_mask ? FreeSlots::kFilled : FreeSlots::kNone;
  } else {
    free_slots_ = has_mask && inputs.Find(InputRole::kPositions) != nullptr ? FreeSlots::kPadding : FreeSlots::kOpen;
  }
}

void KeyValueCache::SetSlots(int64_t slots) {
  if (slots == slots_) return;
  const auto start = [&](int64_t all) { return free_slots_ == FreeSlots::kPadding ? all - length_ : 0; };
  std::vector<Tensor> resized;
  for (const Entry& entry : entries_) {
    resized.push_back(Tensor::Zeros(entry.past->type, WithSlots(entry, slots)));
    MovePositions(entry.values, start(slots_), resized.back(), start(slots), length_, entry.past->time_axis);
  }
  for (size_t i = 0; i < entries_.size(); ++i) entries_[i].values = std::move(resized[i]);
  slots_ = slots;
}

void KeyValueCache::Append(std::span<const Tensor> fresh, int64_t count) {
  for (size_t i = 0; i < entries_.size(); ++i) {
    const ModelInputs::Input& past = *entries_[i].past;
    if (slots_ == 0) LearnFreeSizes(entries_[i], fresh[i].shape());
    if (fresh[i].type() == past.type && fresh[i].shape() == WithSlots(entries_[i], count)) continue;
    Fail(ErrorCode::kUnsupported, "generate cannot feed \"", entries_[i].present, "\" ", fresh[i].shape(),
         " back as \"", past.name, "\". Export the model without a cache.");
  }
  SetSlots(std::max(slots_, length_ + count));
  const bool is_padded = free_slots_ == FreeSlots::kPadding;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Tensor& values = entries_[i].values;
    const int axis = entries_[i].past->time_axis;
    if (is_padded) MovePositions(values, slots_ - length_, values, slots_ - length_ - count, length_, axis);
    MovePositions(fresh[i], 0, values, is_padded ? slots_ - count : length_, count, axis);
  }
  length_ += count;
}

void KeyValueCache::Clear() {
  length_ = 0;
  SetSlots(0);
}

}  // namespace ontrain::training
