#pragma once

#include <cstddef>
#include <cstdint>

#include "base/tensor.h"
#include "graph/primitives.h"

// Integers and bools are computed as int64, so that each kernel needs one path for all five types.
namespace ontrain::kernels {

int64_t ReadInteger(DataType type, const void* data, ptrdiff_t index);
// Wraps. A bool becomes "not zero".
void WriteInteger(DataType type, void* data, ptrdiff_t index, int64_t value);

// A function of one or two operands, as primitives.h defines it. Comparisons give 0 or 1.
int64_t ApplyToIntegers(Function function, int64_t a, int64_t b);

}  // namespace ontrain::kernels
