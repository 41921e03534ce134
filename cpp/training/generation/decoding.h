#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "training/generation.h"
#include "training/generation/key_value_cache.h"
#include "training/passes/runner.h"

namespace ontrain::training {

// Runs a decoder on the tokens that its cache lacks, or on all of them if it has none. Lengths are rounded up, so that
// one plan serves many tokens.
class Decoding final : public Generation {
 public:
  // `key` is for sampling.
  Decoding(TrainableModel& model, Runner& runner, std::vector<int64_t> prompt, GenerateOptions options, uint64_t key);

  std::optional<int64_t> NextToken() override;

 private:
  // Its extras are the position that predicts, and where the `present` outputs have the new positions.
  Pass MakePass(bool rounded);
  Program Prepare(const Pass& pass);
  Tensor NextLogits();

  TrainableModel& model_;
  Runner& runner_;
  GenerateOptions options_;
  uint64_t key_;
  std::optional<Overlay> overlay_;
  const ModelInputs::Input* token_input_;
  Names wanted_;

  std::vector<int64_t> tokens_;
  int64_t tokens_left_;
  KeyValueCache cache_;
  // Of the weights that filled the cache.
  int64_t version_ = 0;
  // Until a rounded length has failed, as past the end of a model's table of positions.
  bool rounds_ = true;
};

}  // namespace ontrain::training
