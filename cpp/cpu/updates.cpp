#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "backend/failures.h"
#include "cpu/kernel.h"
#include "kernels/optimizer.h"

namespace ontrain::cpu {
namespace {

std::span<const float> Floats(const Frame& frame, const View& view) {
  return {frame.Data(view), static_cast<size_t>(view.size())};
}

// The operands of an update on one run.
struct UpdateOperands {
  [[nodiscard]] size_t parameters() const { return static_cast<size_t>(instruction.inputs[1].shape[0]); }
  [[nodiscard]] float factor() const { return *frame.Data(instruction.inputs[0]); }
  template <typename Coefficients>
  [[nodiscard]] const Coefficients& coefficients(size_t parameter) const {
    return frame.Data<Coefficients>(instruction.inputs[1])[parameter];
  }
  [[nodiscard]] const View& gradient(size_t parameter) const { return instruction.inputs[2 + parameter]; }
  // The weights for `index` 0, and then the moments; null past the last.
  [[nodiscard]] float* updated(size_t parameter, size_t index) const {
    const size_t each = instruction.outputs.size() / parameters();
    return index < each ? frame.Data(instruction.outputs[(parameter * each) + index]) : nullptr;
  }

  const Instruction& instruction;
  const Frame& frame;
};

}  // namespace

template <>
Kernel Bind<Op::kClipFactor>(const Instruction& instruction) {
  return {[&instruction](const Frame& frame) {
    std::vector<std::span<const float>> tensors;
    tensors.reserve(instruction.inputs.size());
    for (const View& input : instruction.inputs) tensors.push_back(Floats(frame, input));
    const double norm = std::sqrt(kernels::SumOfSquares(tensors));
    const std::optional<double> max_norm = instruction.As<Clipping>().max_norm;
    *frame.Data(instruction.outputs[0]) =
        max_norm ? static_cast<float>(std::min(1.0, *max_norm / (norm + kClippingEpsilon))) : 1;
    float* flags = frame.Data(instruction.outputs[1]);
    for (size_t i = 0; flags != nullptr && i < tensors.size(); ++i) {
      const bool finite = std::isfinite(norm) || std::isfinite(kernels::SumOfSquares({&tensors[i], 1}));
      flags[i] = finite ? 0 : std::numeric_limits<float>::quiet_NaN();
    }
  }};
}

template <>
Kernel Bind<Op::kCheckFinite>(const Instruction& instruction) {
  return {[&instruction](const Frame& frame) {
    const std::span<const float> checked = Floats(frame, instruction.inputs[0]);
    for (size_t i = 0; i < checked.size(); ++i) {
      if (!std::isfinite(checked[i])) backend::FailOnElement(instruction, static_cast<int64_t>(i));
    }
    const std::span<const float> passed = Floats(frame, instruction.inputs[1]);
    std::copy(passed.begin(), passed.end(), frame.Data(instruction.outputs[0]));
  }};
}

template <>
Kernel Bind<Op::kAdamUpdate>(const Instruction& instruction) {
  return {[&instruction](const Frame& frame) {
    const UpdateOperands operands{instruction, frame};
    std::vector<kernels::AdamUpdate> updates(operands.parameters());
    for (size_t i = 0; i < updates.size(); ++i) {
      updates[i] = {.weights = operands.updated(i, 0),
                    .gradient = frame.Data(operands.gradient(i)),
                    .first_moment = operands.updated(i, 1),
                    .second_moment = operands.updated(i, 2),
                    .size = operands.gradient(i).size(),
                    .coefficients = operands.coefficients<AdamCoefficients>(i)};
    }
    kernels::ApplyAdam(updates, operands.factor());
  }};
}

template <>
Kernel Bind<Op::kSgdUpdate>(const Instruction& instruction) {
  return {[&instruction](const Frame& frame) {
    const UpdateOperands operands{instruction, frame};
    std::vector<kernels::SgdUpdate> updates(operands.parameters());
    for (size_t i = 0; i < updates.size(); ++i) {
      updates[i] = {.weights = operands.updated(i, 0),
                    .gradient = frame.Data(operands.gradient(i)),
                    .velocity = operands.updated(i, 1),
                    .size = operands.gradient(i).size(),
                    .coefficients = operands.coefficients<SgdCoefficients>(i),
                    .nesterov = instruction.As<Momentum>().nesterov};
    }
    kernels::ApplySgd(updates, operands.factor());
  }};
}

}  // namespace ontrain::cpu
