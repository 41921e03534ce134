#include "training/step/update_plan.h"

#include <utility>

#include "backend/host.h"
#include "compiler/plan_builder.h"
#include "graph/ops.h"

namespace ontrain::training {

Plan CompileUpdate(const TrainingSpec& spec, const Names& parameters, std::vector<Op> lacked_primitives) {
  const OptimizerSpec& optimizer = spec.optimizer;
  PlanBuilder builder(backend::EvaluateOnHost);
  builder.graph().BeginOrigin(kOptimizerOrigin);
  std::vector<Value> gradients;
  std::vector<Value> updated;
  FiniteCheck check{.verdict =
                        " is not finite, so the weights were not changed. Check the data for NaN, or lower the "
                        "learning rate. After trainStep, call lazyResetGrad to go on."};
  for (const std::string& name : parameters) {
    const Shape& shape = spec.weights.at(name).dims;
    gradients.push_back(builder.Input({Slot::Role::kGradient, name, DataType::kFloat32, shape}));
    updated.push_back(builder.Input({Slot::Role::kWeight, name, DataType::kFloat32, shape}));
    for (size_t moment = 0; moment < optimizer.moments().count; ++moment) {
      updated.push_back(builder.Input({Slot::Role::kMoment, name, DataType::kFloat32, shape, moment}));
    }
    check.subjects.push_back(Text("The gradient of \"", name, "\""));
  }

  // Every new value depends on the factor, and so waits for the check.
  const std::vector<Value> clipping = Build<Op::kClipFactor>(Clipping{optimizer.max_grad_norm}, gradients);
  const Value factor = Build<Op::kCheckFinite>(std::move(check), {clipping[1], clipping[0]})[0];
  const Shape table = {std::ssize(parameters), std::ssize(optimizer.rule->coefficients(optimizer, {}))};
  std::vector<Value> operands = {factor, builder.Argument(kCoefficients, DataType::kFloat32, table)};
  operands.insert(operands.end(), gradients.begin(), gradients.end());
  operands.insert(operands.end(), updated.begin(), updated.end());
  const std::vector<Value> results = optimizer.rule->update(optimizer, operands);
  for (size_t i = 0; i < updated.size(); ++i) builder.Store(updated[i], results[i]);
  if (optimizer.ema) {
    const size_t moments = optimizer.moments().count;
    const Value shares = builder.Argument(kAverageShares, DataType::kFloat32, {std::ssize(parameters)});
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value weights = results[i * (1 + moments)];
      const Value average =
          builder.Input({Slot::Role::kMoment, parameters[i], DataType::kFloat32, weights.shape(), moments});
      const Value share = Squeeze(Slice(shares, 0, static_cast<int64_t>(i), 1), 0);
      builder.Store(average, average + (share * (weights - average)));
    }
  }
  return builder.Compile({.decomposed = std::move(lacked_primitives)});
}

}  // namespace ontrain::training
