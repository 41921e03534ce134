#include "harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace ontrain {
namespace {

Tensor Random(const Shape& shape, uint64_t key) {
  Tensor tensor(DataType::kFloat32, shape);
  uint64_t counter = 0;
  for (float& value : tensor.values<float>()) value = (2 * RandomUniform(key, counter++)) - 1;
  return tensor;
}

}  // namespace

Harness::Harness(const std::vector<Shape>& shapes, const Body& body, bool recompute) {
  Graph graph(cpu::RunInstruction);
  Goals goals;
  std::vector<Value> values;
  for (const Shape& shape : shapes) {
    const int slot = static_cast<int>(values.size());
    parameters.push_back(Random(shape, MixKey(1, slot)));
    gradients.push_back(Tensor::Zeros(DataType::kFloat32, shape));
    values.push_back(graph.Input(2 * slot, DataType::kFloat32, shape));
    goals.accumulators.push_back({values.back(), (2 * slot) + 1});
  }
  const Value result = body(values);
  weights_ = Random(result.shape(), 2);
  goals.outputs = {result};
  goals.seeds = {{result, graph.Input(2 * static_cast<int>(values.size()), DataType::kFloat32, result.shape())}};
  goals.recompute = recompute;
  executable_ = std::make_unique<cpu::Executable>(Compile(graph, goals));
}

Tensor Harness::Run(bool reset) {
  std::vector<std::byte*> slots;
  for (size_t i = 0; i < parameters.size(); ++i) {
    slots.insert(slots.end(), {parameters[i].data<std::byte>(), gradients[i].data<std::byte>()});
  }
  slots.push_back(weights_.data<std::byte>());
  executable_->Run(slots, arena_, {.reset_accumulators = reset});
  return executable_->Output(0);
}

double Harness::Objective() {
  const Tensor result = Run();
  double sum = 0;
  for (int64_t i = 0; i < result.size(); ++i) sum += double{result.data<float>()[i]} * weights_.data<float>()[i];
  return sum;
}

void Harness::ExpectExactGradients() {
  constexpr float kStep = 0x1p-9F;
  for (size_t index = 0; index < parameters.size(); ++index) {
    Run();
    const std::vector<float> gradient = gradients[index].ToFloats();
    for (size_t i = 0; i < gradient.size(); ++i) {
      float& entry = parameters[index].data<float>()[i];
      const float original = entry;
      entry = original + kStep;
      const double above = Objective();
      entry = original - kStep;
      const double slope = (above - Objective()) / (2 * kStep);
      entry = original;
      ASSERT_NEAR(gradient[i], slope, 2e-3 * (1 + std::abs(slope))) << "parameter " << index << ", element " << i;
    }
  }
}

int64_t Harness::Count(Op op) const {
  return std::count_if(plan().instructions.begin(), plan().instructions.end(),
                       [&](const Instruction& instruction) { return instruction.op == op; });
}

int64_t Harness::Count(Function function) const {
  int64_t count = 0;
  for (const Instruction& instruction : plan().instructions) {
    if (instruction.op != Op::kElementwise) continue;
    for (const Formula::Step& step : instruction.As<Formula>().steps) count += step.function == function ? 1 : 0;
  }
  return count;
}

}  // namespace ontrain
