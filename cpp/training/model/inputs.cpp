#include "training/model/inputs.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ontrain::training {
namespace {

using Input = ModelInputs::Input;
using Role = ModelInputs::Role;

std::string Spell(const std::vector<onnx::Dimension>& dims) {
  std::string text = "[";
  for (const onnx::Dimension& dim : dims) {
    if (text.size() > 1) text += ", ";
    text += dim.size >= 0 ? Text(dim.size) : Text(dim.symbol.empty() ? "?" : dim.symbol);
  }
  return text + "]";
}

void CheckShape(const Input& input, const Shape& shape) {
  if (!input.dims) return;
  const auto fits = [](const onnx::Dimension& dim, int64_t size) { return dim.size < 0 || dim.size == size; };
  const std::vector<onnx::Dimension>& dims = *input.dims;
  if (std::equal(dims.begin(), dims.end(), shape.begin(), shape.end(), fits)) return;
  Shape but_for_batch = shape;
  if (input.batch_axis && dims.size() == shape.size()) but_for_batch[*input.batch_axis] = dims[*input.batch_axis].size;
  const bool only_batch = std::equal(dims.begin(), dims.end(), but_for_batch.begin(), but_for_batch.end(), fits);
  Fail(ErrorCode::kInvalidArgument, "The input \"", input.name, "\" has the shape ", shape, ", but the model takes ",
       Spell(dims), ".",
       only_batch ? " Its batch size is fixed: fit and evaluate cut batches to suit it, or export it with a dynamic "
                    "batch axis."
                  : "");
}

Tensor Convert(const Input& input, const Tensor& feed) {
  if (!feed.has_data()) return Tensor::Placeholder(input.type, feed.shape());
  if (feed.type() == input.type && input.type != DataType::kBool) return feed;
  const bool wants_float = input.type == DataType::kFloat32;
  if (input.role != Role::kMask && wants_float != (feed.type() == DataType::kFloat32)) {
    Fail(ErrorCode::kInvalidArgument, "The input \"", input.name, "\" is ", NameOf(feed.type()),
         ", but the model takes ", NameOf(input.type), ".");
  }
  const std::vector<int64_t> values = feed.ToInts();
  Tensor converted = Tensor::FromInts(feed.shape(), values, input.type);
  if (IsInteger(input.type) && SizeOf(input.type) <= SizeOf(feed.type()) && converted.ToInts() != values) {
    Fail(ErrorCode::kInvalidArgument, "The input \"", input.name, "\" has values that the model's ", NameOf(input.type),
         " cannot hold.");
  }
  return converted;
}

// What the omitted inputs follow from.
struct Sequences {
  int64_t batch = 0;
  int64_t length = 0;
  int64_t past = 0;
  bool has_data = true;
  const Tensor* mask = nullptr;
};

Tensor Filled(const Input& input, const Shape& shape, int64_t value, bool has_data = true) {
  if (!has_data) return Tensor::Placeholder(input.type, shape);
  return Tensor::FromInts(shape, std::vector<int64_t>(static_cast<size_t>(ElementCount(shape)), value), input.type);
}

// Each token's position is the number of unmasked tokens before it.
Tensor Positions(const Input& input, const Sequences& sequences) {
  const Shape shape = {sequences.batch, sequences.length};
  if (!sequences.has_data) return Tensor::Placeholder(input.type, shape);
  const int64_t total = sequences.past + sequences.length;
  const bool masked = sequences.mask != nullptr && sequences.mask->shape() == Shape{sequences.batch, total};
  const std::vector<int64_t> mask = masked ? sequences.mask->ToInts() : std::vector<int64_t>();
  std::vector<int64_t> positions;
  for (int64_t row = 0; row < sequences.batch; ++row) {
    int64_t seen = 0;
    for (int64_t i = 0; i < total; ++i) {
      if (mask.empty() || mask[(row * total) + i] != 0) ++seen;
      if (i >= sequences.past) positions.push_back(std::max<int64_t>(seen - 1, 0));
    }
  }
  return Tensor::FromInts(shape, positions, input.type);
}

std::optional<Tensor> Fill(const Input& input, const Sequences& sequences) {
  const Shape single(input.dims ? input.dims->size() : 1, 1);
  switch (input.role) {
    case Role::kMask:
      return Filled(input, {sequences.batch, sequences.past + sequences.length}, 1, sequences.has_data);
    case Role::kTokenTypes:
      return Filled(input, {sequences.batch, sequences.length}, 0, sequences.has_data);
    case Role::kPositions:
      return Positions(input, sequences);
    case Role::kPast:
      return Filled(input, PastShape(input, sequences.batch, 0), 0);
    case Role::kCacheSwitch:
      return Filled(input, single, sequences.past > 0 ? 1 : 0);
    case Role::kLogitsToKeep:
      return Filled(input, single, 0);
    case Role::kCachePositions: {
      Shape positions = Iota(sequences.length);
      for (int64_t& position : positions) position += sequences.past;
      return Tensor::FromInts({sequences.length}, positions, input.type);
    }
    case Role::kPlain:
      break;
  }
  return {};
}

// These would otherwise fail deep inside the model, or broadcast.
void CheckFollowsTokens(const Input& input, const Tensor& feed, const Sequences& sequences) {
  const Shape expected = {sequences.batch, sequences.length};
  const bool follows = input.role == Role::kTokenTypes || (input.role == Role::kMask && sequences.past == 0);
  if (follows && feed.shape() != expected) {
    Fail(ErrorCode::kInvalidArgument, "The input \"", input.name, "\" has the shape ", feed.shape(),
         ", but \"input_ids\" has ", expected, ".");
  }
}

}  // namespace

const Tensor* FindTensor(const Feeds& feeds, std::string_view name) {
  const auto found = std::find_if(feeds.begin(), feeds.end(), [&](const auto& feed) { return feed.name == name; });
  return found != feeds.end() ? &found->tensor : nullptr;
}

std::vector<onnx::ValueInfo> FedInputs(const onnx::Graph& graph) {
  NameSet stored;
  for (const StoredTensor& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<onnx::ValueInfo> inputs;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!stored.contains(input.name)) inputs.push_back(input);
  }
  return inputs;
}

Shape PastShape(const Input& past, int64_t batch, int64_t length) {
  Shape shape;
  for (const onnx::Dimension& dim : past.dims.value_or(std::vector<onnx::Dimension>())) {
    shape.push_back(dim.size >= 0 ? dim.size : batch);
  }
  shape[past.time_axis] = length;
  return shape;
}

const Input* ModelInputs::Find(std::string_view name) const {
  const auto found = std::find_if(inputs_.begin(), inputs_.end(), [&](const Input& i) { return i.name == name; });
  return found != inputs_.end() ? &*found : nullptr;
}

const Input* ModelInputs::Find(Role role) const {
  const auto found = std::find_if(inputs_.begin(), inputs_.end(), [&](const Input& i) { return i.role == role; });
  return found != inputs_.end() ? &*found : nullptr;
}

std::string ModelInputs::MaskName() const {
  const Input* mask = Find(Role::kMask);
  if (mask != nullptr) return mask->name;
  const Input* namesake = Find(kAttentionMask);
  return namesake != nullptr && namesake->dims && namesake->dims->size() == 2 ? "(none)" : kAttentionMask;
}

const Input* ModelInputs::Lead() const {
  if (const Input* tokens = Find("input_ids")) return tokens;
  const auto found = std::find_if(inputs_.begin(), inputs_.end(), [](const Input& input) {
    return input.role == Role::kPlain && input.batch_axis && !input.has_default;
  });
  return found != inputs_.end() ? &*found : nullptr;
}

std::string ModelInputs::TokensName() const {
  if (Find(kDecoderTokens) != nullptr) return kDecoderTokens;
  return Lead() != nullptr ? Lead()->name : "";
}

onnx::Dimension ModelInputs::BatchDimension() const {
  const Input* lead = Lead();
  return lead != nullptr && lead->dims && lead->batch_axis ? (*lead->dims)[*lead->batch_axis] : onnx::Dimension();
}

std::optional<int64_t> ModelInputs::FixedBatchSize() const {
  const int64_t size = BatchDimension().size;
  return size > 0 ? std::optional(size) : std::nullopt;
}

std::vector<std::optional<Tensor>> ModelInputs::Bind(const Feeds& feeds, const Names& not_inputs) const {
  std::vector<std::optional<Tensor>> bound(inputs_.size());
  for (const auto& [name, tensor] : feeds) {
    const Input* input = Find(name);
    if (input == nullptr) {
      if (Contains(not_inputs, name)) continue;
      Names known;
      for (const Input& other : inputs_) {
        if (other.role != Role::kPast && !other.has_default) known.push_back(other.name);
      }
      Names others = not_inputs;
      std::erase_if(others, [&](const std::string& other) { return Find(other) != nullptr; });
      Fail(ErrorCode::kInvalidArgument, "The model has no input \"", name, "\". Its inputs are ", Quoted(known), ".",
           others.empty() ? "" : Text(" A loss's feeds go beside them, as ", Quoted(others), "."));
    }
    std::optional<Tensor>& slot = bound[static_cast<size_t>(input - inputs_.data())];
    if (slot) Fail(ErrorCode::kInvalidArgument, "The input \"", name, "\" is given twice.");
    CheckShape(*input, tensor.shape());
    slot = Convert(*input, tensor);
  }
  return bound;
}

Feeds ModelInputs::Complete(const Feeds& feeds, const Names& not_inputs) const {
  std::vector<std::optional<Tensor>> bound = Bind(feeds, not_inputs);
  const Input* lead = Lead();
  const auto sequences_of = [&](std::string_view tokens_name, std::string_view mask_name) -> std::optional<Sequences> {
    const Tensor* tokens = FindTensor(feeds, tokens_name);
    if (tokens == nullptr || tokens->rank() < 2 || Find(tokens_name)->batch_axis != 0) return {};
    return Sequences{tokens->shape()[0], tokens->shape()[1], 0, tokens->has_data(), FindTensor(feeds, mask_name)};
  };
  const bool has_decoder = Find(kDecoderTokens) != nullptr;
  std::optional<Sequences> of_lead = lead != nullptr ? sequences_of(lead->name, MaskName()) : std::nullopt;
  std::optional<Sequences> of_decoder = has_decoder ? sequences_of(kDecoderTokens, kDecoderMask) : std::nullopt;
  std::optional<Sequences>& continued = has_decoder ? of_decoder : of_lead;
  for (size_t i = 0; continued && continued->past == 0 && i < inputs_.size(); ++i) {
    const std::optional<Tensor>& past = bound[i];
    if (past && inputs_[i].role == Role::kPast && !inputs_[i].IsPastOfEncoder())
      continued->past = past->shape()[inputs_[i].time_axis];
  }

  Feeds complete;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    const bool is_of_decoder = has_decoder && input.IsOfDecoder();
    const std::optional<Sequences>& sequences = is_of_decoder ? of_decoder : of_lead;
    std::optional<Tensor>& feed = bound[i];
    if (sequences && feed && !is_of_decoder && lead->name == "input_ids") CheckFollowsTokens(input, *feed, *sequences);
    if (sequences && !feed) feed = Fill(input, *sequences);
    if (feed) complete.push_back({input.name, std::move(*feed)});
  }
  return complete;
}

Feeds ModelInputs::Placeholders(int64_t size, int channel_axis, int64_t channels) const {
  Feeds feeds;
  for (const Input& input : inputs_) {
    if (input.role != Role::kPlain || !input.dims || input.has_default) continue;
    Shape shape;
    for (const onnx::Dimension& dim : *input.dims) {
      const auto axis = static_cast<int>(shape.size());
      const int64_t free = &input == Lead() && axis == channel_axis && channels > 0 ? channels : size;
      shape.push_back(dim.size >= 0 ? dim.size : (axis == input.batch_axis ? FixedBatchSize().value_or(2) : free));
    }
    feeds.push_back({input.name, Tensor::Placeholder(input.type, std::move(shape))});
  }
  return Complete(feeds, {});
}

}  // namespace ontrain::training
