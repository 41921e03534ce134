#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backend/pending.h"
#include "training/values.h"

namespace ontrain {

class LoraAdapter;

struct GenerateOptions {
  int64_t max_new_tokens = 0;
  // Zero takes the likeliest token. By default zero, or 1 with `top_k` or `top_p`.
  std::optional<double> temperature{};
  // Samples among so many of the likeliest.
  std::optional<int64_t> top_k{};
  // The first of these that comes is the last token.
  std::vector<int64_t> stop_tokens{};
  // By default the session's own LoRA weights; null for the base model.
  std::optional<std::shared_ptr<const LoraAdapter>> adapter{};
  // Samples among the fewest likeliest tokens that have this probability together.
  std::optional<double> top_p{};
  // Divides the positive logits of tokens that the text already has, and multiplies the negative ones.
  double repetition_penalty = 1;
  // The model's other inputs for this sequence, such as those of an encoder.
  Feeds feeds{};
};

// Text that a decoder is continuing. It must not outlive its session.
class Generation {
 public:
  Generation() = default;
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;
  virtual ~Generation() = default;

  // None after the last.
  virtual std::optional<int64_t> NextToken() = 0;

  // One run of the decoder, which may give no token although more follow.
  struct Advance {
    std::optional<int64_t> token{};
    bool ended = false;
  };
  // For a caller that must not wait, in place of NextToken.
  virtual backend::Pending<Advance> BeginAdvance() {
    return backend::Pending<Advance>([token = NextToken()](backend::Outcome&) { return Advance{token, !token}; });
  }
};

}  // namespace ontrain
