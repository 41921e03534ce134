#include "graph/cost.h"

#include <algorithm>

namespace ontrain {

double TermsPerOutput(const Instruction& instruction) {
  const auto per_element = [](int64_t total, int64_t elements) {
    return static_cast<double>(total) / static_cast<double>(std::max<int64_t>(elements, 1));
  };
  const std::vector<View>& inputs = instruction.inputs;
  const View& output = instruction.outputs[0];
  switch (instruction.op) {
    case Op::kMatMul:
    case Op::kQuantizedMatMul:
      return static_cast<double>(inputs[0].shape.back());
    case Op::kConv:
    case Op::kConvInputGradient:
      return per_element(inputs[1].size(), output.shape.back());
    case Op::kMaxPool:
    case Op::kSumPool:
      return static_cast<double>(ElementCount(instruction.As<Window>().kernel));
    case Op::kReduce:
    case Op::kTopPositions:
      return per_element(inputs[0].size(), output.size());
    default:
      return 1;
  }
}

}  // namespace ontrain
