#include "webgpu/encoder.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "base/error.h"

namespace ontrain::webgpu {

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
    if (position == kPagesPerDispatch) Fail(ErrorCode::kRuntime, "A shader has more pages than it can bind.");
    if (position == bound.size()) command.pages[command.page_count++] = page;
    page_of_operand += static_cast<char>(position);
  }
  command.shader = shaders_.NumberOf(launch, std::move(page_of_operand));

  const auto pieces =
      std::clamp<int64_t>(static_cast<int64_t>(std::ceil(launch.cost / kFlopsPerSubmit)), 1, launch.groups);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    MakeRoomInSubmit(launch.cost / static_cast<double>(pieces));
    Append(command, launch, buffers, options, launch.groups * piece / pieces, launch.groups * (piece + 1) / pieces);
  }
}

// Only a launch with a cost starts a submit. So the update is all in the last one, which the device runs or refuses
// whole.
void Encoder::MakeRoomInSubmit(double cost) {
  if (cost > 0 && cost_of_submit_ > 0 && cost_of_submit_ + cost > kFlopsPerSubmit) {
    commands_.push_back({.kind = Command::Kind::kCut});
    cost_of_submit_ = 0;
    is_cut_ = true;
  }
  cost_of_submit_ += cost;
}

void Encoder::Append(Command command, const Launch& launch, std::span<const Place> buffers, const Options& options,
                     int64_t first_group, int64_t end_group) {
  if (!options.is_independent || !CanJoinLast(command, launch)) {
    uniforms_.resize(static_cast<size_t>(RoundUp(std::ssize(uniforms_), kUniformAlignment)));
    command.offset = static_cast<uint32_t>(uniforms_.size() * sizeof(uint32_t));
    commands_.push_back(command);
    timed_dispatches_ += options.is_timed ? 1 : 0;
  }
  Command& dispatch = commands_.back();
  dispatch.size += static_cast<uint32_t>(end_group - first_group);

  const size_t record = uniforms_.size();
  uniforms_.insert(uniforms_.end(), launch.uniforms.begin(), launch.uniforms.end());
  for (const Launch::Operand& operand : launch.operands) {
    uniforms_.push_back(
        static_cast<uint32_t>((buffers[operand.buffer].offset / SizeOf(operand.type)) + operand.offset));
  }
  uniforms_.resize(record + RecordSize(launch));
  uniforms_[record + Launch::kGroups] = dispatch.size;
  uniforms_[record + Launch::kFirstGroup] = static_cast<uint32_t>(first_group);
  uniforms_[record + Launch::kAdds] = options.adds ? 1 : 0;
  uniforms_[record + Launch::kCheck] = options.check;
  ++uniforms_[(dispatch.offset / sizeof(uint32_t)) + Launch::kSharers];
}

std::vector<size_t> OperandsToGather(const Launch& launch, std::span<const Place> buffers) {
  if (launch.operands.size() <= kPagesPerDispatch) return {};
  struct Page {
    bool is_written = false;
    int64_t bytes = 0;
    std::vector<size_t> operands;
  };
  std::map<uint32_t, Page> pages;
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    const Launch::Operand& operand = launch.operands[i];
    Page& page = pages[buffers[operand.buffer].page];
    page.is_written = page.is_written || operand.is_written;
    page.bytes += operand.end - operand.begin;
    page.operands.push_back(i);
  }
  if (pages.size() <= kPagesPerDispatch) return {};
  std::vector<size_t> gathered;
  while (pages.size() >= kPagesPerDispatch) {
    const auto least = std::ranges::min_element(
        pages, {}, [](const auto& entry) { return std::pair(entry.second.is_written, entry.second.bytes); });
    gathered.insert(gathered.end(), least->second.operands.begin(), least->second.operands.end());
    pages.erase(least);
  }
  return gathered;
}

void Encoder::Download(Place place, int64_t bytes) {
  commands_.push_back({.kind = Command::Kind::kDownload,
                       .size = static_cast<uint32_t>(bytes),
                       .offset = static_cast<uint32_t>(place.offset),
                       .page_count = 1,
                       .pages = {place.page}});
}

}  // namespace ontrain::webgpu
