#pragma once

#include <array>
#include <cstddef>

#include "base/tensor.h"
#include "graph/primitives.h"

namespace ontrain::kernels {

// One step of a formula, over contiguous operands. The result may be an operand with elements of its size.
struct StepCall {
  const Formula::Step* step = nullptr;
  // The first operand's.
  DataType operand_type = DataType::kFloat32;
  std::array<const std::byte*, 3> operands = {};
  std::byte* result = nullptr;
  // Loops may run on to the next multiple of four.
  int count = 0;
};

using StepLoop = void (*)(const StepCall& call);

StepLoop LoopOf(const Formula::Step& step, DataType operand_type);

}  // namespace ontrain::kernels
