#include "graph/plan.h"

#include <algorithm>

#include "base/error.h"

namespace ontrain {

bool Instruction::has_no_results() const {
  return std::ranges::all_of(outputs, [](const View& view) { return !view.present() || view.size() == 0; });
}

std::string Describe(const Instruction& instruction) {
  std::string name = NameOf(instruction.op);
  if (const auto* formula = std::get_if<Formula>(&instruction.attributes)) {
    for (const Formula::Step& step : formula->steps) {
      name += Text(&step == formula->steps.data() ? " " : "+", NameOf(step.function));
    }
  }
  return Text(name, " ", instruction.outputs[0].shape);
}

int64_t FootprintOf(const Plan& plan) {
  // With its views, attributes, kernel and origin.
  constexpr int64_t kBytesPerInstruction = 1536;
  int64_t bytes = kBytesPerInstruction * std::ssize(plan.instructions);
  for (const Tensor& constant : plan.constants) {
    if (!constant.shares_data()) bytes += std::ssize(constant.bytes());
  }
  return bytes;
}

size_t Signature::OutputIndex(std::string_view name) const {
  const auto found = std::find(outputs.begin(), outputs.end(), name);
  if (found == outputs.end()) Fail(ErrorCode::kRuntime, "The plan has no output \"", name, "\".");
  return static_cast<size_t>(found - outputs.begin());
}

}  // namespace ontrain
