#include "training/generation/decoding.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "graph/ops.h"
#include "training/generation/sampling.h"
#include "training/losses/logits.h"

namespace ontrain::training {
namespace {

// The plan's arguments: the position whose logits are wanted, and where the `present` outputs have the new positions.
constexpr const char* kPredicting = "predicting position";
constexpr const char* kFresh = "fresh positions";

int64_t RoundLength(int64_t length) {
  constexpr int64_t kShortest = 16;
  constexpr int64_t kStep = 64;
  if (length > kStep) return RoundUp(length, kStep);
  return std::max(kShortest, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))));
}

// [1, width], with `count` ones from `start`.
Tensor Mask(int64_t width, int64_t start, int64_t count) {
  Tensor mask = Tensor::Zeros(DataType::kInt64, {1, width});
  std::fill_n(mask.data<int64_t>() + start, count, 1);
  return mask;
}

// [1, classes]. Only this row is projected, where the projection can be found.
Value LogitsAt(Value logits, Value position) {
  if (logits.size() == logits.dim(-1)) return AsMatrix(logits);
  const std::optional<Projection> projection = Projection::Behind(logits);
  return projection ? projection->Apply(Gather(projection->hidden(), position, 0))
                    : Gather(AsMatrix(logits), position, 0);
}

}  // namespace

Decoding::Decoding(Runner& runner, Overlays& overlays, std::vector<int64_t> prompt, GenerateOptions options,
                   uint64_t key)
    : runner_(runner),
      options_(std::move(options)),
      key_(key),
      token_input_(runner.spec().inference.inputs.Lead()),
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
  wanted_ = {Contains(outputs, "logits") ? "logits" : outputs[0]};
  for (const KeyValueCache::Entry& entry : cache_.entries()) wanted_.push_back(entry.present);
}

Pass Decoding::MakePass() {
  const int64_t length = std::ssize(tokens_);
  const int64_t past = cache_.length();
  const int64_t fresh = length - past;
  std::vector<int64_t> ids(tokens_.begin() + static_cast<std::ptrdiff_t>(past), tokens_.end());
  // The keys that attention sees, and the first of them that counts.
  int64_t width = length;
  int64_t start = 0;
  if (cache_.entries().empty()) {
    // No position looks ahead, so padding on the right changes nothing.
    const int64_t fixed = token_input_->dims ? token_input_->dims->back().size : -1;
    if (fixed >= 0 || rounds_) width = fixed >= 0 ? std::max(fixed, length) : RoundLength(length);
    ids.resize(static_cast<size_t>(width));
  } else if (rounds_ && past > 0 && cache_.can_have_free_slots()) {
    width = RoundLength(length);
    start = cache_.fills_free_slots() ? 0 : width - length;
    cache_.SetSlots(cache_.fills_free_slots() ? width : width - fresh);
  } else {
    cache_.SetSlots(past > 0 && cache_.is_windowed() ? length : past);
  }

  Feeds feeds = {{token_input_->name, Tensor::FromInts({1, std::ssize(ids)}, ids)}};
  const TrainingSpec& spec = runner_.spec();
  const ModelInputs& inputs = spec.inference.inputs;
  if (const auto* mask = inputs.Find(InputRole::kMask)) feeds.push_back({mask->name, Mask(width, start, length)});
  Shape positions(static_cast<size_t>(fresh));
  std::iota(positions.begin(), positions.end(), past);
  if (const auto* ids = inputs.Find(InputRole::kPositions); ids != nullptr && past > 0)
    feeds.push_back({ids->name, Tensor::FromInts({1, fresh}, positions)});
  for (const KeyValueCache::Entry& entry : cache_.entries()) feeds.push_back({entry.past->name, entry.values});

  Pass pass{.feeds = spec.InputsIn(feeds, spec.inference),
            .key = PlanKey("generate").Add(wanted_),
            .overlay = overlay_ ? &*overlay_ : nullptr};
  // A plan for just this length would only push out those that are used again.
  pass.cached = past == 0 || (rounds_ && cache_.can_have_free_slots());
  for (int64_t& position : positions) position += start;
  pass.arguments = {{kPredicting, Tensor::FromInts({1}, {fresh - 1})}, {kFresh, Tensor::FromInts({fresh}, positions)}};
  return pass;
}

std::shared_ptr<const CompiledPass> Decoding::Prepare(const Pass& pass) {
  return runner_.Prepare(pass, [&](Draft& draft, CompiledPass&) {
    const std::vector<Value> values = draft.Apply(draft.Inputs(), wanted_);
    const Value logits = values[0];
    const int64_t positions = FindTensor(pass.feeds, token_input_->name)->size();
    if (!logits.is_float() || logits.rank() != 3 || logits.dim(-1) == 0 ||
        (logits.size() != logits.dim(-1) && logits.size() != positions * logits.dim(-1))) {
      Fail(ErrorCode::kInvalidArgument, "generate needs logits [batch, sequence, vocabulary], but the output \"",
           wanted_[0], "\" is ", NameOf(logits.type()), " ", logits.shape(), ".");
    }
    draft.Output(wanted_[0], LogitsAt(logits, draft.Argument(kPredicting, DataType::kInt64, {1})));
    const Value fresh = draft.Argument(kFresh, DataType::kInt64, FindTensor(pass.arguments, kFresh)->shape());
    for (size_t i = 0; i < cache_.entries().size(); ++i) {
      draft.Output(wanted_[i + 1], Gather(values[i + 1], fresh, cache_.entries()[i].past->time_axis));
    }
  });
}

bool Decoding::StopsRounding(const Error& error) {
  return std::exchange(rounds_, false) && error.code() == ErrorCode::kInvalidArgument;
}

int64_t Decoding::Accept(Feeds outputs) {
  std::vector<Tensor> fresh;
  for (size_t i = 1; i < outputs.size(); ++i) fresh.push_back(std::move(outputs[i].tensor));
  if (!fresh.empty()) cache_.Append(fresh, std::ssize(tokens_) - cache_.length());
  const std::span<float> logits = outputs[0].tensor.values<float>();
  PenalizeRepetition(logits, tokens_, options_.repetition_penalty);
  const int64_t token = PickToken(logits, options_, RandomUniform(key_, tokens_.size()));
  tokens_.push_back(token);
  const std::vector<int64_t>& stops = options_.stop_tokens;
  tokens_left_ = std::find(stops.begin(), stops.end(), token) != stops.end() ? 0 : tokens_left_ - 1;
  return token;
}

backend::Pending<Generation::Advance> Decoding::BeginRun() {
  const Pass pass = MakePass();
  backend::Job job;
  job.Run(runner_.Bind(Prepare(pass)->plan, pass));
  auto finish = [this, downloads = Downloads(job, wanted_)](backend::Outcome& outcome) mutable {
    try {
      outcome.ThrowIfFailed();
    } catch (const Error& error) {
      if (!StopsRounding(error)) throw;
      return Advance();
    }
    return Advance{.token = Accept(downloads.Take(outcome))};
  };
  return runner_.Submit<Advance>(std::move(job), std::move(finish));
}

backend::Pending<Generation::Advance> Decoding::BeginAdvance() {
  if (tokens_left_ == 0) return backend::Pending<Advance>([](backend::Outcome&) { return Advance{.ended = true}; });
  const int64_t revision = runner_.state().revision;
  // After a failure in picking a token, the cache is ahead.
  if (std::exchange(revision_, revision) != revision || cache_.length() == std::ssize(tokens_)) cache_.Clear();
  try {
    return BeginRun();
  } catch (const Error& error) {
    if (!StopsRounding(error)) throw;
  }
  return BeginRun();
}

std::optional<int64_t> Decoding::NextToken() {
  Advance advance;
  while (!advance.token && !advance.ended) advance = BeginAdvance().Finish();
  return advance.token;
}

}  // namespace ontrain::training
