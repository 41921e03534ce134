#include "training/generation/decoding.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "graph/open_length.h"
#include "graph/ops.h"
#include "training/generation/sampling.h"
#include "training/losses/logits.h"
#include "training/losses/projection.h"
#include "training/spec/frozen_part.h"

namespace ontrain::training {
namespace {

// The plan's arguments: the position whose logits are wanted, and how many the cache holds.
constexpr const char* kPredicting = "predicting position";
constexpr const char* kPast = "cached positions";
constexpr int64_t kLengthStep = 64;

using FreeSlots = KeyValueCache::FreeSlots;

int64_t RoundLength(int64_t length) {
  constexpr int64_t kShortest = 16;
  if (length > kLengthStep) return RoundUp(length, kLengthStep);
  return std::max(kShortest, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))));
}

// [1, width], with `count` ones from `start`.
Tensor Mask(int64_t width, int64_t start, int64_t count) {
  Tensor mask = Tensor::Zeros(DataType::kInt64, {1, width});
  std::fill_n(mask.data<int64_t>() + start, count, 1);
  return mask;
}

std::set<int64_t> SizesIn(const Plan& plan) {
  std::set<int64_t> sizes;
  const auto add = [&](const Shape& shape) { sizes.insert(shape.begin(), shape.end()); };
  for (const Slot& slot : plan.signature.slots) add(slot.shape);
  for (const Tensor& constant : plan.constants) add(constant.shape());
  for (const Instruction& instruction : plan.instructions) {
    for (const View& view : instruction.inputs) add(view.shape);
  }
  return sizes;
}

// [1, classes]. Only this row is projected, where the projection can be found.
Value LogitsAt(Value logits, Value position) {
  if (logits.size() == logits.dim(-1)) return AsMatrix(logits);
  return Projection(logits).At(position);
}

}  // namespace

Decoding::Decoding(Runner& runner, Overlays& overlays, std::vector<int64_t> prompt, GenerateOptions options,
                   uint64_t key)
    : runner_(runner),
      options_(std::move(options)),
      key_(key),
      token_input_(runner.spec().inference.inputs.Find(runner.spec().inference.inputs.TokensName())),
      tokens_(std::move(prompt)),
      tokens_left_(options_.max_new_tokens),
      cache_(runner.spec().inference.inputs, runner.spec().file->graph) {
  if (token_input_ == nullptr || !IsInteger(token_input_->type) ||
      (token_input_->dims && token_input_->dims->size() != 2)) {
    Fail(ErrorCode::kInvalidArgument,
         "generate needs a language model, with token ids [batch, sequence] as its input.");
  }
  if (tokens_.empty()) Fail(ErrorCode::kInvalidArgument, "generate needs at least one token to go on from.");
  const int64_t lowest = *std::min_element(tokens_.begin(), tokens_.end());
  if (lowest < 0) Fail(ErrorCode::kInvalidArgument, "A token id cannot be ", lowest, ".");
  RequireRange("maxNewTokens", static_cast<double>(tokens_left_), Range::kNotNegative);
  RequireRange("temperature", options_.temperature.value_or(0), Range::kNotNegative);
  if (options_.top_k.value_or(1) < 1) Fail(ErrorCode::kInvalidArgument, "topK must be at least 1.");
  RequireRange("topP", options_.top_p.value_or(1), Range::kUpToOne);
  RequireRange("repetitionPenalty", options_.repetition_penalty, Range::kPositive);

  if (options_.adapter) overlay_ = overlays.For(options_.adapter->get());
  const Names outputs = runner.spec().Predictions(overlay_ ? &*overlay_ : nullptr);
  logits_ = Contains(outputs, "logits") ? "logits" : outputs[0];

  const ModelInputs& inputs = runner.spec().inference.inputs;
  for (const auto& [name, tensor] : options_.feeds) {
    const ModelInputs::Input* input = inputs.Find(name);
    if (input == nullptr) continue;
    const bool follows_tokens = has_encoder() ? name.starts_with(kOfDecoder) : input->role != InputRole::kPlain;
    if (input == token_input_ || input->IsOfTheCache() || follows_tokens) {
      Fail(ErrorCode::kInvalidArgument, "generate makes the input \"", name, "\" itself. Leave it out of `feeds`.");
    }
    if (input->batch_axis && *input->batch_axis < tensor.rank() && tensor.shape()[*input->batch_axis] != 1) {
      Fail(ErrorCode::kInvalidArgument, "The feed \"", name, "\" has the shape ", tensor.shape(),
           ", but generate takes one sequence at a time.");
    }
  }
  if (has_encoder()) encoded_names_ = FindEncodedValues(runner.spec());
}

Names Decoding::Wanted() const {
  Names wanted = cache_.Presents();
  wanted.insert(wanted.begin(), logits_);
  return wanted;
}

backend::Pending<Generation::Advance> Decoding::BeginEncoding() {
  const TrainingSpec& spec = runner_.spec();
  Pass pass{.feeds = spec.InputsIn(options_.feeds, spec.inference), .overlay = overlay_ ? &*overlay_ : nullptr};
  return runner_.Infer(std::move(pass), encoded_names_).Then([this](Feeds values) {
    encoded_ = std::move(values);
    return Advance();
  });
}

// Enough, and a number that the model has no axis of.
int64_t Decoding::OpenSlots() const {
  constexpr int64_t kUnusual = 37;
  int64_t slots = RoundUp(std::max<int64_t>(cache_.length() + 1 - kUnusual, 1), kLengthStep) + kUnusual;
  while (sizes_.contains(slots) || sizes_.contains(slots + 1)) ++slots;
  return slots;
}

KeyValueCache::Use Decoding::UseOfCache() const {
  const int64_t length = std::ssize(tokens_);
  const bool has_free_slots = rounds_ && cache_.length() > 0 && cache_.free_slots() != FreeSlots::kNone;
  if (!has_free_slots) return {cache_.is_windowed() ? length : cache_.length(), length};
  if (cache_.free_slots() == FreeSlots::kOpen) return {OpenSlots(), length, true};
  // Attention sees the new position beside a padded cache's slots, and inside a filled one's.
  return {cache_.free_slots() == FreeSlots::kPadding ? RoundLength(length + 1) - 1 : RoundLength(length), length, true};
}

Pass Decoding::MakePass(const KeyValueCache::Use& use) {
  const int64_t length = std::ssize(tokens_);
  const int64_t past = cache_.length();
  const int64_t fresh = length - past;
  std::vector<int64_t> ids(tokens_.begin() + static_cast<std::ptrdiff_t>(past), tokens_.end());
  // The keys that attention sees, and the first of them that counts.
  int64_t width = length;
  int64_t start = 0;
  if (!cache_.is_usable()) {
    // No position looks ahead, so padding on the right changes nothing.
    const int64_t fixed = token_input_->dims ? token_input_->dims->back().size : -1;
    if (fixed >= 0 || rounds_) width = fixed >= 0 ? std::max(fixed, length) : RoundLength(length);
    ids.resize(static_cast<size_t>(width));
  } else if (use.is_in_place) {
    width = cache_.free_slots() == FreeSlots::kFilled ? use.slots : use.slots + fresh;
    start = cache_.free_slots() == FreeSlots::kPadding ? width - length : 0;
  }

  Feeds feeds = options_.feeds;
  feeds.push_back({token_input_->name, Tensor::FromInts({1, std::ssize(ids)}, ids)});
  const TrainingSpec& spec = runner_.spec();
  const ModelInputs& inputs = spec.inference.inputs;
  Shape positions(static_cast<size_t>(fresh));
  std::iota(positions.begin(), positions.end(), past);
  for (const ModelInputs::Input& input : inputs.all()) {
    if (has_encoder() && !input.IsOfDecoder()) continue;
    if (input.role == InputRole::kMask) feeds.push_back({input.name, Mask(width, start, length)});
    if (past == 0) continue;
    if (input.role == InputRole::kPositions) feeds.push_back({input.name, Tensor::FromInts({1, fresh}, positions)});
    if (input.role == InputRole::kCachePositions && cache_.free_slots() == FreeSlots::kOpen)
      feeds.push_back({input.name, Tensor::FromInts({fresh}, positions)});
  }
  for (NamedTensor& input : cache_.PastInputs(use)) feeds.push_back(std::move(input));

  Pass pass{.feeds = spec.InputsIn(feeds, spec.inference),
            .key = PlanKey(use.is_in_place ? "generate with free slots" : "generate").Add(Wanted()),
            .overlay = overlay_ ? &*overlay_ : nullptr,
            .has_resident_feeds = past > 0};
  pass.feeds.insert(pass.feeds.end(), encoded_.begin(), encoded_.end());
  // A plan for just this length would only push out those that are used again.
  pass.cached = past == 0 || use.is_in_place;
  pass.arguments = {{kPredicting, Tensor::FromInts({1}, {fresh - 1})}, {kPast, Tensor::FromInts({}, {past})}};
  return pass;
}

std::shared_ptr<const CompiledPass> Decoding::Prepare(const Pass& pass, const KeyValueCache::Use& use) {
  return runner_.Prepare(pass, [&](Draft& draft, CompiledPass&) {
    if (use.is_in_place && cache_.free_slots() == FreeSlots::kFilled) draft.AssumeRoomInCache();
    if (use.is_in_place && cache_.free_slots() == FreeSlots::kOpen)
      OpenLength(draft.Assumed(kPast, Tensor::FromInts({}, {use.slots})));
    const std::vector<Value> values = draft.Apply(draft.Inputs(), Wanted());
    const Value logits = values[0];
    const int64_t positions = FindTensor(pass.feeds, token_input_->name)->size();
    if (!logits.is_float() || logits.rank() != 3 || logits.dim(-1) == 0 ||
        (logits.size() != logits.dim(-1) && logits.size() != positions * logits.dim(-1))) {
      Fail(ErrorCode::kInvalidArgument, "generate needs logits [batch, sequence, vocabulary], but the output \"",
           logits_, "\" is ", NameOf(logits.type()), " ", logits.shape(), ".");
    }
    draft.Output(logits_, LogitsAt(logits, draft.Argument(kPredicting, DataType::kInt64, {1})));
    cache_.Keep(draft, std::span(values).subspan(1), use);
  });
}

bool Decoding::StopsRounding(const Error& error) {
  return std::exchange(rounds_, false) && error.code() == ErrorCode::kInvalidArgument;
}

int64_t Decoding::Accept(std::span<float> logits) {
  if (options_.repetition_penalty != 1) PenalizeRepetition(logits, tokens_, options_.repetition_penalty);
  const int64_t token = PickToken(logits, options_, RandomUniform(key_, tokens_.size()));
  tokens_.push_back(token);
  const std::vector<int64_t>& stops = options_.stop_tokens;
  tokens_left_ = std::find(stops.begin(), stops.end(), token) != stops.end() ? 0 : tokens_left_ - 1;
  return token;
}

backend::Pending<Generation::Advance> Decoding::BeginRun() {
  const KeyValueCache::Use use = UseOfCache();
  const Pass pass = MakePass(use);
  backend::Job job;
  const std::shared_ptr<const CompiledPass> compiled = Prepare(pass, use);
  if (cache_.length() == 0 && cache_.free_slots() == FreeSlots::kOpen) sizes_ = SizesIn(compiled->plan->plan());
  cache_.AddRun(runner_, job, runner_.Bind(compiled->plan, pass), use);
  auto finish = [this, logits = job.DownloadOutput(logits_)](backend::Outcome& outcome) {
    try {
      outcome.ThrowIfFailed();
    } catch (const Error& error) {
      if (!StopsRounding(error)) throw;
      return Advance();
    }
    return Advance{.token = Accept(outcome.Take(logits).values<float>())};
  };
  return runner_.Submit<Advance>(std::move(job), std::move(finish));
}

backend::Pending<Generation::Advance> Decoding::BeginAdvance() {
  if (tokens_left_ == 0) return backend::Pending<Advance>([](backend::Outcome&) { return Advance{.ended = true}; });
  const int64_t revision = runner_.state().revision;
  const bool is_stale = std::exchange(revision_, revision) != revision;
  // After a failure, the cache is ahead.
  if (is_stale || cache_.length() == std::ssize(tokens_)) cache_.Clear();
  if (is_stale) encoded_.clear();
  if (encoded_.size() < encoded_names_.size()) return BeginEncoding();
  try {
    return BeginRun();
  } catch (const Error& error) {
    if (!StopsRounding(error)) throw;
  }
  return BeginAdvance();
}

std::optional<int64_t> Decoding::NextToken() {
  Advance advance;
  while (!advance.token && !advance.ended) advance = BeginAdvance().Finish();
  return advance.token;
}

}  // namespace ontrain::training
