#include "backend/failures.h"

namespace ontrain::backend {

IndexRange RangeOfIndices(const Instruction& instruction) {
  if (instruction.op == Op::kCheckIndices) return instruction.As<IndexRange>();
  const Axis along = instruction.op == Op::kScatter ? Axis() : instruction.As<Axis>();
  const View& table = instruction.op == Op::kGather ? instruction.inputs[0] : instruction.outputs[0];
  return {.size = table.shape[along.axis], .noun = "index", .advice = along.advice};
}

void FailOnElement(const Instruction& instruction, int64_t position, int64_t index) {
  if (instruction.op == Op::kCheckFinite) {
    const auto& check = instruction.As<FiniteCheck>();
    Fail(ErrorCode::kNonFinite, check.subjects[static_cast<size_t>(position)], check.verdict);
  }
  const IndexRange range = RangeOfIndices(instruction);
  Fail(ErrorCode::kInvalidArgument, "The ", range.noun, " ", index, " at position ", position,
       " is out of range: it must be at least ", range.wraps ? -range.size : 0, " and less than ", range.size, ".",
       index < 0 ? "" : range.advice);
}

void FailIn(const Plan& plan, const Instruction& instruction, const Error& error) {
  // A check's own message says what it checks.
  if (instruction.op == Op::kCheckFinite) Fail(error.code(), error.what());
  Fail(error.code(), "In ", plan.origins[instruction.origin], ": ", error.what());
}

}  // namespace ontrain::backend
