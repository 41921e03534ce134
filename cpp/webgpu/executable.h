#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "webgpu/heap.h"
#include "webgpu/shaders.h"

namespace ontrain::webgpu {

// The fused primitives that have no shader, and run as their decompositions.
constexpr bool IsLacked(Op op) { return op == Op::kBatchNorm || op == Op::kBatchNormGradient; }

// A plan as launches. Their workspace is the buffer after the plan's last, and lies at the end of the arena.
class Executable final : public backend::PreparedPlan {
 public:
  // Fails with kUnsupported for a custom operator.
  Executable(Plan plan, Shaders& shaders, int64_t page_bytes);

  [[nodiscard]] const Plan& plan() const override { return plan_; }
  [[nodiscard]] int64_t arena_bytes() const override { return workspace_position_ + workspace_bytes_; }
  [[nodiscard]] int64_t footprint_bytes() const override { return FootprintOf(plan_); }
  [[nodiscard]] int64_t workspace_position() const { return workspace_position_; }
  // Of the workspace and of every instruction's results, in the arena or in a slot. Each must fit in one page.
  [[nodiscard]] int64_t largest_bytes() const { return largest_bytes_; }
  [[nodiscard]] const std::vector<Launch>& LaunchesOf(size_t instruction) const { return launches_[instruction]; }

  // Plan::constants on the device, from the first run on.
  std::vector<std::shared_ptr<Block>> constants;

 private:
  Plan plan_;
  std::vector<std::vector<Launch>> launches_;
  int64_t workspace_position_;
  int64_t workspace_bytes_ = 0;
  int64_t largest_bytes_ = 0;
};

}  // namespace ontrain::webgpu
