#include "cpu/kernel.h"

#include "base/error.h"

namespace ontrain::cpu {

Kernel KernelFor(const Instruction& instruction) {
  if (instruction.has_no_results()) return {[](const Frame&) {}};
  return VisitOp(instruction.op, [&]<Op kOp>() -> Kernel {
    if constexpr (TraitsOf(kOp).kind == PrimitiveTraits::kLeaf || TraitsOf(kOp).kind == PrimitiveTraits::kView) {
      Fail(ErrorCode::kRuntime, NameOf(instruction.op), " is not an instruction.");
    } else {
      return Bind<kOp>(instruction);
    }
  });
}

}  // namespace ontrain::cpu
