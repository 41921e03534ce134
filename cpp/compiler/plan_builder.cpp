#include "compiler/plan_builder.h"

#include <utility>

#include "compiler/passes.h"
#include "graph/checks.h"

namespace ontrain {

int PlanBuilder::AddSlot(Slot slot) {
  goals_.signature.slots.push_back(std::move(slot));
  return static_cast<int>(goals_.signature.slots.size()) - 1;
}

Value PlanBuilder::Input(Slot slot) {
  const int index = AddSlot(std::move(slot));
  const Slot& added = goals_.signature.slots[index];
  return graph_.Input(index, added.type, added.shape);
}

Value PlanBuilder::Argument(std::string name, DataType type, Shape shape) {
  return Input({Slot::Role::kArgument, std::move(name), type, std::move(shape)});
}

Value PlanBuilder::Feed(std::string name, const Tensor& current) {
  return graph_.Feed(AddSlot({Slot::Role::kFeed, std::move(name), current.type(), current.shape()}), current);
}

Value PlanBuilder::Assumed(std::string name, const Tensor& assumed) {
  return graph_.Feed(AddSlot({Slot::Role::kArgument, std::move(name), assumed.type(), assumed.shape()}), assumed);
}

void PlanBuilder::Output(std::string name, Value value) {
  goals_.signature.outputs.push_back(std::move(name));
  goals_.outputs.push_back(value);
}

void PlanBuilder::OutputGradient(std::string name, Value value) {
  gradient_names_.push_back(std::move(name));
  goals_.gradients_of.push_back(value);
}

void PlanBuilder::Store(Value target, Value value) {
  RequireSameType(target, value);
  RequireShape(value, target.shape(), "A stored value");
  goals_.stores.push_back({target, value});
}

std::vector<Value> PlanBuilder::GradientsNow(Value value, Value gradient, std::vector<Value> inputs) {
  return Differentiate(graph_, {.seeds = {{value, gradient}}, .gradients_of = std::move(inputs)}).requested;
}

void PlanBuilder::Accumulate(std::string name, Value parameter, ByRows by_rows) {
  goals_.accumulators.push_back(
      {parameter, AddSlot({Slot::Role::kGradient, std::move(name), parameter.type(), parameter.shape()}), by_rows});
}

Plan PlanBuilder::Compile(Options options) {
  std::vector<std::string>& outputs = goals_.signature.outputs;
  outputs.insert(outputs.end(), gradient_names_.begin(), gradient_names_.end());
  goals_.recompute = options.recompute;
  goals_.limits = std::move(options.limits);
  goals_.probed = options.probed;
  return ontrain::Compile(graph_, goals_);
}

std::vector<std::string> PlanBuilder::ConsultedFeeds() const {
  std::vector<std::string> names;
  for (const int slot : graph_.consulted_slots()) names.push_back(goals_.signature.slots[slot].name);
  return names;
}

}  // namespace ontrain
