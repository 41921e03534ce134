#pragma once

#include "graph/plan.h"

namespace ontrain {

// Roughly how many operands, or pairs of them, an instruction reads for each element of its first output.
double TermsPerOutput(const Instruction& instruction);

}  // namespace ontrain
