#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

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

  // Whether the instruction adds to its first output, rather than overwriting it.
  [[nodiscard]] bool Adds(const Instruction& instruction) const {
    return instruction.write == Write::kAdd || (instruction.write == Write::kAddUnlessReset && !reset_accumulators);
  }
};

// An instruction made ready to run. All that follows from shapes is worked out by then, so `run` allocates nothing.
// It may refer to its instruction, which outlives it.
struct Kernel {
  std::function<void(const Frame&)> run;
  int64_t workspace_bytes = 0;
  // Twice the multiply-adds of a product or a convolution, by the direct method.
  double flops = 0;
};

// An instruction whose outputs are all empty never reaches its binder.
Kernel Bind(const Instruction& instruction);

// products.cpp
Kernel BindMatMul(const Instruction& instruction);
Kernel BindQuantizedMatMul(const Instruction& instruction);
// convolutions.cpp
Kernel BindConv(const Instruction& instruction);
Kernel BindConvInputGradient(const Instruction& instruction);
Kernel BindConvFilterGradient(const Instruction& instruction);
// elementwise.cpp
Kernel BindElementwise(const Instruction& instruction);
Kernel BindRandomMask(const Instruction& instruction);
// movement.cpp
Kernel BindAssemble(const Instruction& instruction);
Kernel BindStore(const Instruction& instruction);
// reductions.cpp
Kernel BindReduce(const Instruction& instruction);
Kernel BindCumulativeSum(const Instruction& instruction);
Kernel BindTopPositions(const Instruction& instruction);
// indexing.cpp
Kernel BindGather(const Instruction& instruction);
Kernel BindScatterAdd(const Instruction& instruction);
Kernel BindScatter(const Instruction& instruction);
Kernel BindCheckIndices(const Instruction& instruction);
// pooling.cpp
Kernel BindMaxPool(const Instruction& instruction);
Kernel BindMaxPoolGradient(const Instruction& instruction);
Kernel BindSumPool(const Instruction& instruction);
Kernel BindSumPoolGradient(const Instruction& instruction);
// softmax.cpp
Kernel BindSoftmax(const Instruction& instruction);
Kernel BindLogSoftmax(const Instruction& instruction);
Kernel BindSoftmaxGradient(const Instruction& instruction);
Kernel BindCrossEntropy(const Instruction& instruction);
// normalization.cpp
Kernel BindLayerNorm(const Instruction& instruction);
Kernel BindLayerNormGradient(const Instruction& instruction);
Kernel BindBatchNorm(const Instruction& instruction);
Kernel BindBatchNormGradient(const Instruction& instruction);
// custom.cpp: both directions. Unlike the others, it allocates a little on each run.
Kernel BindCustom(const Instruction& instruction);

}  // namespace ontrain::cpu
