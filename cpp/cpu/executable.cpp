#include "cpu/executable.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "backend/failures.h"

namespace ontrain::cpu {

void RunInstruction(const Instruction& instruction, std::span<std::byte* const> buffers) {
  const Kernel kernel = KernelFor(instruction);
  const Buffer workspace(kernel.workspace_bytes, "working out a constant");
  kernel.run({buffers, workspace.data()});
}

Executable::Executable(Plan plan) : plan_(std::move(plan)), buffers_(plan_.buffers.size()) {
  kernels_.reserve(plan_.instructions.size());
  for (const Instruction& instruction : plan_.instructions) {
    kernels_.push_back(KernelFor(instruction));
    workspace_bytes_ = std::max(workspace_bytes_, kernels_.back().workspace_bytes);
  }
}

void Executable::Run(std::span<std::byte* const> slots, Buffer& arena, const RunOptions& options,
                     std::vector<KernelTiming>* timings) {
  if (arena.data() == nullptr || std::cmp_less(arena.size(), arena_bytes())) {
    arena = Buffer();  // First, so that the two are never held together.
    arena = Buffer(arena_bytes(), "a step's activations");
  }
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const auto position = static_cast<size_t>(plan_.buffers[i].position);
    switch (plan_.buffers[i].space) {
      case BufferPlace::Space::kArena:
        buffers_[i] = arena.data() + position;
        break;
      case BufferPlace::Space::kSlot:
        buffers_[i] = position < slots.size() ? slots[position] : nullptr;
        break;
      case BufferPlace::Space::kConstant:
        buffers_[i] = plan_.constants[position].data<std::byte>();
        break;
    }
  }

  using Clock = std::chrono::steady_clock;
  const Frame frame{buffers_, arena.data() + plan_.arena_bytes, options.reset_accumulators};
  const size_t end = options.part == RunOptions::Part::kForward ? plan_.backward_begin : kernels_.size();
  for (size_t i = options.part == RunOptions::Part::kBackward ? plan_.backward_begin : 0; i < end; ++i) {
    const Instruction& instruction = plan_.instructions[i];
    const Clock::time_point start = timings != nullptr ? Clock::now() : Clock::time_point();
    try {
      kernels_[i].run(frame);
    } catch (const Error& error) {
      backend::FailIn(plan_, instruction, error);
    }
    if (timings == nullptr) continue;
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    timings->push_back({Describe(instruction), plan_.origins[instruction.origin], i >= plan_.backward_begin,
                        elapsed.count(), kernels_[i].flops});
  }
}

Tensor Executable::Output(size_t index) const {
  const View& view = plan_.outputs[index];
  Tensor copy(view.type, view.shape);
  if (copy.size() > 0) std::memcpy(copy.data<std::byte>(), Frame{buffers_}.Data<std::byte>(view), copy.byte_size());
  return copy;
}

}  // namespace ontrain::cpu
