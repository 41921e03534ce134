#include "compiler/compile.h"

#include <unordered_map>
#include <utility>

#include "compiler/passes.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// Keeps only the origins that instructions name: most of a model's nodes are views and shapes.
Plan Finish(Program program, int64_t arena_bytes, const std::vector<std::string>& origins) {
  Plan plan;
  std::unordered_map<int, int> kept_origins;
  plan.instructions.reserve(program.tasks.size());
  for (Program::Task& task : program.tasks) {
    if (!task.backward) ++plan.backward_begin;
    if (task.write == Write::kAddUnlessReset) {
      plan.accumulated_slots.push_back(static_cast<int>(program.buffers[task.outputs[0].buffer].place.position));
    }
    const auto [origin, added] = kept_origins.try_emplace(task.origin, static_cast<int>(plan.origins.size()));
    if (added) plan.origins.push_back(origins[task.origin]);
    task.origin = origin->second;
    plan.instructions.push_back(static_cast<Instruction&&>(task));
  }
  for (const Program::Storage& buffer : program.buffers) plan.buffers.push_back(buffer.place);
  plan.constants = std::move(program.constants);
  plan.arena_bytes = arena_bytes;
  plan.outputs = std::move(program.outputs);
  return plan;
}

// The first `forward_outputs` of the plan's outputs belong to its forward half.
void MarkUsedSlots(Plan& plan, size_t forward_outputs) {
  std::vector<Slot>& slots = plan.signature.slots;
  const auto mark = [&](const View& view, bool forward) {
    if (!view.present() || plan.buffers[view.buffer].space != BufferPlace::Space::kSlot) return;
    const auto slot = static_cast<size_t>(plan.buffers[view.buffer].position);
    if (slot < slots.size()) (forward ? slots[slot].in_forward : slots[slot].in_backward) = true;
  };
  for (size_t i = 0; i < plan.instructions.size(); ++i) {
    for (const View& view : plan.instructions[i].inputs) mark(view, i < plan.backward_begin);
    for (const View& view : plan.instructions[i].outputs) mark(view, i < plan.backward_begin);
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) mark(plan.outputs[i], i < forward_outputs);
}

}  // namespace

Plan Compile(Graph& graph, const Goals& goals) {
  Roots roots{.stores = goals.stores};
  for (const Value output : goals.outputs) roots.outputs.push_back(Contiguous(output));
  roots.backward_begin = graph.node_count();
  Gradients gradients = Differentiate(graph, goals);
  for (const Value gradient : gradients.requested) roots.outputs.push_back(Contiguous(gradient));
  Signature signature = goals.signature;
  roots.backward_stores = KeepRowGradients(goals, gradients.terms, signature);
  roots.gradient_terms = std::move(gradients.terms);

  Program program = Schedule(graph, roots);
  DecomposeFused(program, goals.limits.decomposed, graph.evaluator());
  AccumulateDirectly(program);
  WidenLate(program);
  // Fusing would hide which node a probed value belongs to.
  if (!goals.probed) FuseEpilogues(program);
  Recompute(program, goals.recompute);
  if (!goals.probed) FuseElementwise(program, goals.limits.formula_operands);
  HoistStores(program);
  if (goals.probed) AddProbes(program, signature);
  const int64_t arena_bytes = PlanMemory(program, goals.limits.page_bytes);
  Plan plan = Finish(std::move(program), arena_bytes, graph.origins());
  plan.signature = std::move(signature);
  MarkUsedSlots(plan, goals.outputs.size());
  return plan;
}

}  // namespace ontrain
