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

}  // namespace

Plan Compile(Graph& graph, const Goals& goals) {
  std::vector<Value> outputs;
  for (const Value output : goals.outputs) outputs.push_back(Contiguous(output));
  const int backward_begin = graph.node_count();
  const Gradients gradients = Differentiate(graph, goals);
  for (const Value gradient : gradients.requested) outputs.push_back(Contiguous(gradient));

  Program program = Schedule(graph, outputs, gradients.deposits, backward_begin);
  AccumulateDirectly(program);
  FuseEpilogues(program);
  Recompute(program, goals.recompute);
  FuseElementwise(program);
  const int64_t arena_bytes = PlanMemory(program);
  return Finish(std::move(program), arena_bytes, graph.origins());
}

}  // namespace ontrain
