#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/memory.h"
#include "base/tensor.h"
#include "cpu/kernel.h"
#include "graph/plan.h"

namespace ontrain::cpu {

// Binds and runs one instruction: a Graph's Evaluator.
void RunInstruction(const Instruction& instruction, std::span<std::byte* const> buffers);

using backend::KernelTiming;
using backend::RunOptions;

// A plan with its kernels bound.
class Executable final : public backend::PreparedPlan {
 public:
  explicit Executable(Plan plan);

  [[nodiscard]] const Plan& plan() const override { return plan_; }
  // With the kernels' workspace.
  [[nodiscard]] int64_t arena_bytes() const override { return plan_.arena_bytes + workspace_bytes_; }
  [[nodiscard]] int64_t footprint_bytes() const override { return FootprintOf(plan_); }

  // `slots` has the data of each input and accumulator, by slot; those that the part does not use may be null.
  // Grows the arena if it is too small. With `timings`, appends each kernel's.
  void Run(std::span<std::byte* const> slots, Buffer& arena, const RunOptions& options = {},
           std::vector<KernelTiming>* timings = nullptr);

  // A copy of an output of the last run, while its slots and arena are as that left them.
  [[nodiscard]] Tensor Output(size_t index) const;

 private:
  Plan plan_;
  std::vector<Kernel> kernels_;
  int64_t workspace_bytes_ = 0;
  std::vector<std::byte*> buffers_;
};

}  // namespace ontrain::cpu
