#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "base/random.h"
#include "graph/plan.h"

namespace ontrain::cpu {

// The memory of one run.
struct Frame {
  // By View::buffer. Each may be read Buffer::kPadding past its end.
  std::span<std::byte* const> buffers;
  // Kernel::workspace_bytes of uninitialised memory, aligned as a Buffer is.
  std::byte* workspace = nullptr;
  bool reset_accumulators = false;

  // The view's first element, or null if it is absent.
  template <typename T = float>
  [[nodiscard]] T* Data(const View& view) const {
    if (!view.present()) return nullptr;
    return reinterpret_cast<T*>(buffers[view.buffer] + (static_cast<size_t>(view.offset) * SizeOf(view.type)));
  }

  // Of an instruction with a RandomStream, whose operand `key` has the seed and the pass.
  [[nodiscard]] uint64_t RandomKey(const Instruction& instruction, const View& key) const {
    return MixKey(MixKey(Data<uint64_t>(key)[0], Data<uint64_t>(key)[1]), instruction.As<RandomStream>().stream);
  }

  // Whether the instruction adds to its first output, rather than overwriting it.
  [[nodiscard]] bool Adds(const Instruction& instruction) const { return instruction.Adds(reset_accumulators); }
};

// An instruction made ready to run. All that follows from shapes is worked out by then, so `run` allocates no
// tensor. It may refer to its instruction, which outlives it.
struct Kernel {
  std::function<void(const Frame&)> run;
  int64_t workspace_bytes = 0;
  // Twice the multiply-adds of its products, with a convolution counted by the direct method.
  double flops = 0;
};

// Each primitive defines this in its family's file. An instruction whose outputs are all empty never reaches it.
template <Op kOp>
Kernel Bind(const Instruction& instruction);

Kernel KernelFor(const Instruction& instruction);

}  // namespace ontrain::cpu
