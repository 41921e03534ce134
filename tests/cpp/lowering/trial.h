#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/executable.h"
#include "lowering/lower.h"
#include "model_builder.h"

namespace ontrain::lowering {

// A built model, compiled with the gradients of a randomly weighted sum of its float results in every float input.
// It reads the builder's feeds in place. Dropout is active, with the same masks on every run.
class Trial {
 public:
  Trial(const ModelBuilder& builder, const NameList& results, Options options = {});

  std::vector<Tensor> Run();
  // One for each feed, and empty unless the feed is float.
  std::vector<Tensor> Gradients();
  // The weighted sum, from the forward half alone.
  double Objective();

  [[nodiscard]] int64_t Count(Op op) const;

 private:
  void Execute(cpu::RunOptions::Part part);

  // The feeds, then their gradients, then the random key, then the weights of the results.
  std::vector<Tensor> slots_;
  size_t feed_count_;
  size_t result_count_;
  std::unique_ptr<cpu::Executable> executable_;
  Buffer arena_;
};

// Expects equal shapes, and values within `tolerance` of the largest expected one, or of 1.
void ExpectClose(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance = 1e-4);
// Expects `gradients` to be the slopes of the trial's objective in the builder's feeds.
void ExpectSlopes(const ModelBuilder& builder, Trial& trial, const std::vector<Tensor>& gradients);

}  // namespace ontrain::lowering
