#include "webgpu/encoder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"

namespace ontrain::webgpu {
namespace {

// A system resets a GPU that takes about two seconds over one submit. A slow integrated one does this in a fifth of
// one.
constexpr double kFlopsPerSubmit = 2e10;

}  // namespace

bool Encoder::CanJoinLast(const Command& command, const Launch& launch) const {
  if (commands_.empty() || !launch.shares_dispatch) return false;
  const Command& last = commands_.back();
  return last.kind == command.kind && last.shader == command.shader && last.pages == command.pages &&
         uniforms_.size() + RecordSize(launch) <= (last.offset / sizeof(uint32_t)) + kUniformWindow;
}

void Encoder::Dispatch(const Launch& launch, std::span<const Place> buffers, const Options& options) {
  Command command{.kind = options.is_timed ? Command::Kind::kTimedDispatch : Command::Kind::kDispatch};
  std::string page_of_operand;
  for (const Launch::Operand& operand : launch.operands) {
    const uint32_t page = buffers[operand.buffer].page;
    const std::span bound = std::span(command.pages).first(command.page_count);
    const auto position = static_cast<size_t>(std::ranges::find(bound, page) - bound.begin());
    if (position == kPagesPerDispatch) {
      Fail(ErrorCode::kUnsupported,
           "One formula of this model reads more buffers than WebGPU can bind. Use the backend \"cpu\".");
    }
    if (position == bound.size()) command.pages[command.page_count++] = page;
    page_of_operand += static_cast<char>(position);
  }
  command.shader = shaders_.NumberOf(launch, std::move(page_of_operand));

  // Only a product starts a submit. So the update is all in the last one, which the device runs or refuses whole.
  if (launch.flops > 0 && flops_in_submit_ > 0 && flops_in_submit_ + launch.flops > kFlopsPerSubmit) {
    commands_.push_back({.kind = Command::Kind::kCut});
    flops_in_submit_ = 0;
    is_cut_ = true;
  }
  flops_in_submit_ += launch.flops;

  if (!options.is_independent || !CanJoinLast(command, launch)) {
    uniforms_.resize(static_cast<size_t>(RoundUp(std::ssize(uniforms_), kUniformAlignment)));
    command.offset = static_cast<uint32_t>(uniforms_.size() * sizeof(uint32_t));
    commands_.push_back(command);
    timed_dispatches_ += options.is_timed ? 1 : 0;
  }
  Command& dispatch = commands_.back();
  dispatch.size += static_cast<uint32_t>(launch.groups);

  const size_t record = uniforms_.size();
  uniforms_.insert(uniforms_.end(), launch.uniforms.begin(), launch.uniforms.end());
  for (const Launch::Operand& operand : launch.operands) {
    uniforms_.push_back(
        static_cast<uint32_t>((buffers[operand.buffer].offset / SizeOf(operand.type)) + operand.offset));
  }
  uniforms_.resize(record + RecordSize(launch));
  uniforms_[record + Launch::kGroups] = dispatch.size;
  uniforms_[record + Launch::kAdds] = options.adds ? 1 : 0;
  uniforms_[record + Launch::kCheck] = options.check;
  ++uniforms_[(dispatch.offset / sizeof(uint32_t)) + Launch::kSharers];
}

void Encoder::Download(Place place, int64_t bytes) {
  commands_.push_back({.kind = Command::Kind::kDownload,
                       .size = static_cast<uint32_t>(bytes),
                       .offset = static_cast<uint32_t>(place.offset),
                       .page_count = 1,
                       .pages = {place.page}});
}

}  // namespace ontrain::webgpu
