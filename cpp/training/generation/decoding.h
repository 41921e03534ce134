#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/error.h"
#include "training/generation.h"
#include "training/generation/key_value_cache.h"
#include "training/spec/overlays.h"
#include "training/step/runner.h"

namespace ontrain::training {

// Runs a decoder on the tokens that its cache lacks, or on all of them if it has none. Lengths are rounded up, so that
// one plan serves many tokens.
class Decoding final : public Generation {
 public:
  // `key` is for sampling.
  Decoding(Runner& runner, Overlays& overlays, std::vector<int64_t> prompt, GenerateOptions options, uint64_t key);

  std::optional<int64_t> NextToken() override;
  backend::Pending<Advance> BeginAdvance() override;

 private:
  [[nodiscard]] bool has_encoder() const { return token_input_->name == kDecoderTokens; }
  // What the next run needs of the model: the logits, and then the cache's values.
  [[nodiscard]] Names Wanted() const;
  backend::Pending<Advance> BeginEncoding();
  [[nodiscard]] int64_t OpenSlots() const;
  [[nodiscard]] KeyValueCache::Use UseOfCache() const;
  Pass MakePass(const KeyValueCache::Use& use);
  std::shared_ptr<const CompiledPass> Prepare(const Pass& pass, const KeyValueCache::Use& use);
  backend::Pending<Advance> BeginRun();
  // Gives the next token.
  int64_t Accept(std::span<float> logits);
  // Whether this failure may be the rounding's fault. If so, lengths are exact from now on.
  bool StopsRounding(const Error& error);

  Runner& runner_;
  GenerateOptions options_;
  uint64_t key_;
  std::optional<Overlay> overlay_;
  const ModelInputs::Input* token_input_;
  std::string logits_;
  // See FindEncodedValues.
  Names encoded_names_;
  Feeds encoded_;

  std::vector<int64_t> tokens_;
  int64_t tokens_left_;
  KeyValueCache cache_;
  // The sizes of all axes in the plan for the prompt.
  std::set<int64_t> sizes_;
  // Of the weights that filled the cache.
  int64_t revision_ = 0;
  // Until a rounded length has failed, as past the end of a model's table of positions.
  bool rounds_ = true;
};

}  // namespace ontrain::training
