#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "include/ontrain_custom_op.h"

namespace ontrain {

// A user's operator, with one node's attributes. The calls have no attributes yet.
class CustomFunction {
 public:
  CustomFunction() = default;
  CustomFunction(const CustomFunction&) = delete;
  CustomFunction& operator=(const CustomFunction&) = delete;
  virtual ~CustomFunction() = default;

  [[nodiscard]] virtual bool has_backward() const = 0;
  virtual void Outputs(OntrainCall& call) const = 0;
  virtual void Forward(OntrainCall& call) const = 0;
  virtual void Backward(OntrainCall& call) const = 0;
};

// Without data. Fails past ONTRAIN_MAX_RANK.
OntrainTensor DescribeTensor(DataType type, const Shape& shape);

// Inputs may be null. Fails with kCustomOp if the shape rule gives what no tensor can be.
std::vector<Value> Custom(Graph& graph, std::shared_ptr<const CustomFunction> function, std::vector<Value> inputs);

}  // namespace ontrain
