#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "compiler/compile.h"
#include "cpu/executable.h"
#include "graph/ops.h"

namespace ontrain {

// A small program on float parameters, compiled with the gradient of a randomly weighted sum of its result.
class Harness {
 public:
  using Body = std::function<Value(const std::vector<Value>& parameters)>;

  // The parameters start uniform in [-1, 1).
  Harness(const std::vector<Shape>& shapes, const Body& body, bool recompute = false);

  // Gives the result, and leaves the gradients in `gradients`.
  Tensor Run(bool reset = true);
  // Expects each gradient to agree with central differences.
  void ExpectExactGradients();

  [[nodiscard]] const Plan& plan() const { return executable_->plan(); }
  [[nodiscard]] int64_t Count(Op op) const;
  [[nodiscard]] int64_t Count(Function function) const;

  std::vector<Tensor> parameters;
  std::vector<Tensor> gradients;

 private:
  double Objective();

  Tensor weights_;
  std::unique_ptr<cpu::Executable> executable_;
  Buffer arena_;
};

}  // namespace ontrain
