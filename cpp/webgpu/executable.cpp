#include "webgpu/executable.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ontrain::webgpu {
namespace {

void EmitAny(const Plan& plan, const Instruction& instruction, Kernel& kernel) {
  VisitOp(instruction.op, [&]<Op kOp>() {
    if constexpr (kOp == Op::kCustom || kOp == Op::kCustomGradient) {
      Fail(ErrorCode::kUnsupported, "WebGPU cannot run a custom operator, which the ", plan.origins[instruction.origin],
           " is. Use the backend \"cpu\".");
    } else if constexpr (TraitsOf(kOp).kind <= PrimitiveTraits::kView || IsLacked(kOp)) {
      Fail(ErrorCode::kRuntime, NameOf(kOp), " has no shader.");
    } else if (!instruction.has_no_results()) {
      Emit<kOp>(instruction, kernel);
    }
  });
}

}  // namespace

Executable::Executable(Plan plan, Shaders& shaders, int64_t page_bytes)
    : plan_(std::move(plan)), workspace_position_(plan_.arena_bytes) {
  for (const Instruction& instruction : plan_.instructions) {
    Kernel kernel(static_cast<int>(plan_.buffers.size()));
    EmitAny(plan_, instruction, kernel);
    workspace_bytes_ = std::max(workspace_bytes_, kernel.workspace_bytes);
    std::vector<Launch>& launches = launches_.emplace_back();
    for (Shader& shader : kernel.shaders) {
      if (shader.launch.groups > 0) launches.push_back(shaders.Keep(std::move(shader)));
    }
    for (const View& output : instruction.outputs) {
      if (output.present()) largest_bytes_ = std::max(largest_bytes_, ByteCount(output.type, output.shape));
    }
  }
  largest_bytes_ = std::max(largest_bytes_, workspace_bytes_);
  if ((workspace_position_ % page_bytes) + workspace_bytes_ > page_bytes)
    workspace_position_ = RoundUp(workspace_position_, page_bytes);
}

}  // namespace ontrain::webgpu
