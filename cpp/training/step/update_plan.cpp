#include "training/step/update_plan.h"

#include <span>
#include <utility>

#include "backend/host.h"
#include "compiler/plan_builder.h"
#include "graph/decompositions.h"
#include "graph/ops.h"
#include "training/step/row_gradient.h"

namespace ontrain::training {
namespace {

using Role = Slot::Role;

// A parameter in the update's graph.
struct Parameter {
  // The part of one of its tensors that is updated.
  [[nodiscard]] Value PartOf(Value tensor) const { return indices ? Gather(tensor, indices, 0) : tensor; }

  // The weights, and then the moments.
  std::vector<Value> tensors;
  // Of the rows that are updated. Null for all.
  Value indices;
  Value gradient;
};

Parameter AddParameter(PlanBuilder& builder, const TrainingSpec& spec, const UpdateForm& form, size_t index) {
  const auto& [name, dense, rows] = form.gradients[index];
  const Shape& shape = spec.weights.at(name).dims;
  const auto input = [&](Role role, size_t moment = 0) {
    return builder.Input({role, form.gradients[index].parameter, DataType::kFloat32, shape, moment});
  };
  Parameter parameter{.tensors = {input(Role::kWeight)}, .gradient = dense ? input(Role::kGradient) : Value()};
  for (size_t i = 0; i < spec.optimizer.moments().count; ++i) parameter.tensors.push_back(input(Role::kMoment, i));
  if (rows) {
    const RowGradient<Value> given = RowGradientInput(builder, name, *rows, shape);
    if (index < form.whole) {
      const Value table = ScatterAdd(given.rows, given.indices, 0, shape[0]);
      parameter.gradient = dense ? parameter.gradient + table : table;
    } else {
      const RowGradient<Value> coalesced = Coalesce(given, shape[0]);
      parameter.indices = coalesced.indices;
      parameter.gradient = coalesced.rows;
    }
  }
  return parameter;
}

// Gives the weights and moments of each parameter, as they are after the update.
std::vector<Value> Apply(const OptimizerSpec& optimizer, std::span<const Parameter> parameters, Value factor,
                         Value coefficients) {
  std::vector<Value> operands = {factor, coefficients};
  for (const Parameter& parameter : parameters) operands.push_back(parameter.gradient);
  for (const Parameter& parameter : parameters) {
    for (const Value tensor : parameter.tensors) operands.push_back(parameter.PartOf(tensor));
  }
  std::vector<Value> results = optimizer.rule->update(optimizer, operands);
  const Value indices = parameters[0].indices;
  if (!indices) return results;
  // A fused update changes a slot where it lies, and these rows are copies.
  if (const Node& node = results[0].node(); TraitsOf(node.op).in_place == PrimitiveTraits::kUpdates) {
    results = DecompositionOf(node.op, node.attributes, node.inputs);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Scatter(parameters[0].tensors[i], indices, results[i], ScatterMode::kReplace);
  }
  return results;
}

}  // namespace

UpdateForm::UpdateForm(const OptimizerSpec& optimizer, std::vector<GradientForm> all, bool is_proximal)
    : proximal(is_proximal) {
  std::vector<GradientForm> by_rows;
  for (GradientForm& gradient : all) {
    const bool is_whole = gradient.dense || (is_proximal && !optimizer.sparse);
    (is_whole ? gradients : by_rows).push_back(std::move(gradient));
  }
  whole = gradients.size();
  gradients.insert(gradients.end(), by_rows.begin(), by_rows.end());
}

std::vector<GradientForm> GradientsOf(const Plan& plan) {
  ByName<int64_t> rows;
  for (const Slot& slot : plan.signature.slots) {
    if (slot.role == Role::kRowIndices) rows[slot.name] = slot.shape[0];
  }
  std::vector<GradientForm> gradients;
  for (const Slot& slot : plan.signature.slots) {
    if (slot.role != Role::kGradient) continue;
    if (slot.in_backward) gradients.push_back({slot.name, true});
    if (rows.contains(slot.name)) gradients.push_back({slot.name, false, rows.at(slot.name)});
  }
  return gradients;
}

Plan CompileUpdate(const TrainingSpec& spec, const UpdateForm& form, PlanLimits limits) {
  const OptimizerSpec& optimizer = spec.optimizer;
  const auto count = std::ssize(form.gradients);
  PlanBuilder builder(backend::EvaluateOnHost);
  builder.graph().BeginOrigin(kOptimizerOrigin);
  const auto beside = [&](Role role, size_t index) {
    const std::string& name = form.gradients[index].parameter;
    return builder.Input({role, name, DataType::kFloat32, spec.weights.at(name).dims});
  };
  const Value proximal = builder.Argument(kProximal, DataType::kFloat32, {});
  std::vector<Parameter> parameters;
  std::vector<Value> gradients;
  FiniteCheck check{.verdict =
                        " is not finite, so the weights were not changed. Check the data for NaN, or lower the "
                        "learning rate. After trainStep, call lazyResetGrad to go on."};
  for (size_t i = 0; i < form.gradients.size(); ++i) {
    Parameter& parameter = parameters.emplace_back(AddParameter(builder, spec, form, i));
    if (form.proximal) {
      Value pull = proximal * (parameter.PartOf(parameter.tensors[0]) - parameter.PartOf(beside(Role::kAnchor, i)));
      if (parameter.indices) pull = OnlyInLastRows(pull, parameter.indices);
      parameter.gradient = parameter.gradient + pull;
    }
    gradients.push_back(parameter.gradient);
    check.subjects.push_back(Text("The gradient of \"", form.gradients[i].parameter, "\""));
  }

  // Every new value depends on the factor, and so waits for the check.
  const std::vector<Value> clipping = Build<Op::kClipFactor>(Clipping{optimizer.max_grad_norm}, gradients);
  const Value factor = Build<Op::kCheckFinite>(std::move(check), {clipping[1], clipping[0]})[0];
  const Value coefficients = builder.Argument(kCoefficients, DataType::kFloat32,
                                              {count, std::ssize(optimizer.rule->coefficients(optimizer, {}))});
  const Value shares = builder.Argument(kAverageShares, DataType::kFloat32, {count});
  // The whole parameters are one group, and each of the others is its own.
  for (size_t first = 0, size = 0; first < parameters.size(); first += size) {
    size = first < form.whole ? form.whole : 1;
    const std::vector<Value> results =
        Apply(optimizer, {&parameters[first], size}, factor,
              Slice(coefficients, 0, static_cast<int64_t>(first), static_cast<int64_t>(size)));
    auto result = results.begin();
    for (size_t i = first; i < first + size; ++i) {
      const Value weights = *result;
      for (const Value tensor : parameters[i].tensors) builder.Store(tensor, *result++);
      if (!optimizer.ema) continue;
      const Value average = beside(Role::kAverage, i);
      const Value share = Pick(shares, 0, static_cast<int64_t>(i));
      builder.Store(average, average + (share * (weights - average)));
    }
  }
  return builder.Compile({.limits = std::move(limits)});
}

}  // namespace ontrain::training
