#include "lowering/positions.h"

#include "base/names.h"
#include "base/text.h"
#include "lowering/scope.h"

namespace ontrain::lowering {
namespace {

// A constant or a weight, as opposed to a list of sizes, a feed or anything that is computed from one.
bool IsStoredTable(Job& job, Value x) {
  const Value base = x.base();
  if (base.rank() < 2 || !base.node().is_stored()) return false;
  const std::string* name = job.BoundName(base);
  const onnx::Body& model = job.outline.main();
  return name == nullptr || !model.input_set.contains(*name) || model.initializers.contains(*name);
}

}  // namespace

std::string ExplainTooLong(int64_t positions) {
  return Text(" The sequence is too long for the model, whose table has only ", positions,
              " positions. Shorten the text, or cut it into parts.");
}

bool CountsPositions(const Call& call) {
  if (IsOneOf(call.row().name, "Range CumSum")) return true;
  for (size_t input = 0; input < call.operands().size(); ++input) {
    if (call.operands()[input].counts_positions && PassesGradient(call.row().RoleOf(input))) return true;
  }
  return false;
}

void NoteShortTable(const Call& call, int64_t axis, int64_t end) {
  // Exporters write an open end as the largest integer of some type, or as 10^9.
  constexpr int64_t kOpenEnd = 1'000'000'000;
  Job& job = call.scope().job();
  const int64_t size = call.Input(0).dim(axis);
  if (end > size && end < kOpenEnd && IsStoredTable(job, call.Input(0))) job.likely_cause = ExplainTooLong(size);
}

std::string AdviceOnLookup(const Call& call, int64_t axis) {
  const Value x = call.Input(0);
  // A quantized table is a constant, but no leaf.
  const bool looks_up =
      call.OperandAt(1).counts_positions && (x.node().constant || IsStoredTable(call.scope().job(), x));
  return looks_up ? ExplainTooLong(x.dim(axis)) : "";
}

}  // namespace ontrain::lowering
