#pragma once

#include <cstdint>

#include "base/error.h"
#include "graph/plan.h"

// How an instruction fails on bad data, in the same words on every back end.
namespace ontrain::backend {

// What the indices of a gather, a scatter or kCheckIndices must lie in.
IndexRange RangeOfIndices(const Instruction& instruction);

// For the first bad element that the instruction found. `index` is its value, if it is one.
[[noreturn]] void FailOnElement(const Instruction& instruction, int64_t position, int64_t index = 0);

// Says which node of the model the error came from.
[[noreturn]] void FailIn(const Plan& plan, const Instruction& instruction, const Error& error);

}  // namespace ontrain::backend
