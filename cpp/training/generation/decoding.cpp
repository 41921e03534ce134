#include "training/generation/decoding.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "graph/ops.h"
#include "training/checked_options.h"
#include "training/generation/sampling.h"
#include "training/losses/logits.h"

namespace ontrain::training {
namespace {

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

Decoding::Decoding(TrainableModel& model, Runner& runner, std::vector<int64_t> prompt, GenerateOptions options,
                   uint64_t key)
    : model_(model),
      runner_(runner),
      options_(std::move(options)),
      key_(key),
      token_input_(model.inputs(false).Lead()),
      tokens_(std::move(prompt)),
      tokens_left_(options_.max_new_tokens),
      cache_(model.inputs(false), model.file().graph) {
  if (token_input_ == nullptr || !IsInteger(token_input_->type) ||
      (token_input_->dims && token_input_->dims->size() != 2)) {
    Fail(ErrorCode::kInvalidArgument,
         "generate needs a language model, with token ids [batch, sequence] as its input.");
  }
  if (tokens_.empty()) Fail(ErrorCode::kInvalidArgument, "generate needs at least one token to go on from.");
  const int64_t lowest = *std::min_element(tokens_.begin(), tokens_.end());
  if (lowest < 0) Fail(ErrorCode::kInvalidArgument, "A token id cannot be ", lowest, ".");
  RequireNotNegative("maxNewTokens", static_cast<double>(tokens_left_));
  RequireNotNegative("temperature", options_.temperature.value_or(0));
  if (options_.top_k.value_or(1) < 1) Fail(ErrorCode::kInvalidArgument, "topK must be at least 1.");

  if (options_.adapter) overlay_ = model.OverlayFor(options_.adapter->get());
  const Names outputs = model.DefaultOutputs(false, false, overlay_ ? &*overlay_ : nullptr);
  wanted_ = {Contains(outputs, "logits") ? "logits" : outputs[0]};
  for (const KeyValueCache::Entry& entry : cache_.entries()) wanted_.push_back(entry.present);
}

Pass Decoding::MakePass(bool rounded) {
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
    if (fixed >= 0 || rounded) width = fixed >= 0 ? std::max(fixed, length) : RoundLength(length);
    ids.resize(static_cast<size_t>(width));
  } else if (rounded && past > 0 && cache_.can_have_free_slots()) {
    width = RoundLength(length);
    start = cache_.fills_free_slots() ? 0 : width - length;
    cache_.SetSlots(cache_.fills_free_slots() ? width : width - fresh);
  } else {
    cache_.SetSlots(past);
  }

  Feeds feeds = {{token_input_->name, Tensor::FromInts({1, std::ssize(ids)}, ids)}};
  const ModelInputs& inputs = model_.inputs(false);
  if (inputs.Find(kAttentionMask) != nullptr) feeds.push_back({kAttentionMask, Mask(width, start, length)});
  Shape positions(static_cast<size_t>(fresh));
  std::iota(positions.begin(), positions.end(), past);
  if (past > 0 && inputs.Find(kPositionIds) != nullptr)
    feeds.push_back({kPositionIds, Tensor::FromInts({1, fresh}, positions)});
  for (const KeyValueCache::Entry& entry : cache_.entries()) feeds.push_back({entry.past->name, entry.values});

  Pass pass{model_.InputsIn(feeds, false), false, wanted_, "generate", overlay_ ? &*overlay_ : nullptr};
  // A plan for just this length would only push out those that are used again.
  pass.cached = past == 0 || (rounded && cache_.can_have_free_slots());
  for (int64_t& position : positions) position += start;
  pass.extras = {Tensor::FromInts({1}, {fresh - 1}), Tensor::FromInts({fresh}, positions)};
  return pass;
}

Program Decoding::Prepare(const Pass& pass) {
  return runner_.Prepare(pass, [&](Draft& draft, ProgramNotes&) {
    const Value logits = draft.values[0];
    const int64_t positions = FindTensor(pass.inputs, token_input_->name)->size();
    if (!logits.is_float() || logits.rank() != 3 || logits.dim(-1) == 0 ||
        (logits.size() != logits.dim(-1) && logits.size() != positions * logits.dim(-1))) {
      Fail(ErrorCode::kInvalidArgument, "generate needs logits [batch, sequence, vocabulary], but the output \"",
           wanted_[0], "\" is ", NameOf(logits.type()), " ", logits.shape(), ".");
    }
    draft.goals.outputs = {LogitsAt(logits, draft.Extra(DataType::kInt64, {1}))};
    const Value fresh = draft.Extra(DataType::kInt64, pass.extras[1].shape());
    for (size_t i = 0; i < cache_.entries().size(); ++i) {
      draft.goals.outputs.push_back(Gather(draft.values[i + 1], fresh, cache_.entries()[i].past->time_axis));
    }
  });
}

Tensor Decoding::NextLogits() {
  if (std::exchange(version_, model_.state().version) != model_.state().version) cache_.Clear();
  // After a failure in picking a token, the cache is ahead.
  if (cache_.length() == std::ssize(tokens_)) cache_.Clear();
  Pass pass;
  Program program;
  const auto run = [&] {
    pass = MakePass(rounds_);
    program = Prepare(pass);
    runner_.RunForward(program, pass);
  };
  try {
    run();
  } catch (const Error& error) {
    if (!std::exchange(rounds_, false) || error.code() != ErrorCode::kInvalidArgument) throw;
    run();
  }
  std::vector<Tensor> fresh;
  for (size_t i = 0; i < cache_.entries().size(); ++i) fresh.push_back(program.executable->Output(i + 1));
  if (!fresh.empty()) cache_.Append(fresh, std::ssize(tokens_) - cache_.length());
  return program.executable->Output(0);
}

std::optional<int64_t> Decoding::NextToken() {
  if (tokens_left_ == 0) return {};
  const int64_t token = PickToken(NextLogits().values<float>(), options_, RandomUniform(key_, tokens_.size()));
  tokens_.push_back(token);
  const std::vector<int64_t>& stops = options_.stop_tokens;
  tokens_left_ = std::find(stops.begin(), stops.end(), token) != stops.end() ? 0 : tokens_left_ - 1;
  return token;
}

}  // namespace ontrain::training
