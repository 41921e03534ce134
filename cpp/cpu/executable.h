#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/memory.h"
#include "base/tensor.h"
#include "cpu/kernel.h"
#include "graph/plan.h"

namespace ontrain::cpu {

// Binds and runs one instruction: a Graph's Evaluator.
void RunInstruction(const Instruction& instruction, std::span<std::byte* const> buffers);

struct RunOptions {
  enum class Part : uint8_t { kWhole, kForward, kBackward };

  // kBackward needs the arena as kForward of the same executable left it.
  Part part = Part::kWhole;
  // The run overwrites the accumulators in Plan::accumulated_slots, rather than adding to them.
  bool reset_accumulators = false;
};

struct KernelTiming {
  std::string kernel;
  std::string origin;
  bool backward = false;
  double seconds = 0;
  double flops = 0;
};

// A plan with its kernels bound.
class Executable {
 public:
  explicit Executable(Plan plan);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  [[nodiscard]] const Plan& plan() const { return plan_; }
  // The arena that a run needs: the plan's, and the kernels' workspace.
  [[nodiscard]] int64_t arena_bytes() const { return plan_.arena_bytes + workspace_bytes_; }
  // Roughly what this object holds, for a cache to count.
  [[nodiscard]] int64_t footprint_bytes() const;

  // `slots` has the data of each input and accumulator, by slot; those that the part does not use may be null.
  // Grows the arena if it is too small, and otherwise allocates nothing. With `timings`, appends each kernel's.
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
