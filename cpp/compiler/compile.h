#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/plan.h"

namespace ontrain {

// Where differentiation starts: the gradient of the objective with respect to `value`, in its shape.
struct Seed {
  Value value;
  Value gradient;
};

// When the gradient of a table that is only looked up is given as rows. A run then overwrites two new slots with them.
enum class ByRows : uint8_t { kNever, kIfFew, kAlways };

// A parameter whose gradient a run adds to the tensor in `slot`, which has the parameter's shape.
struct Accumulator {
  Value parameter;
  int slot = 0;
  ByRows by_rows = ByRows::kNever;
};

// A value that a run leaves in a slot. Everything else in the plan sees what the slot held before.
struct Store {
  // An input of the graph.
  Value target;
  // In the target's type and shape.
  Value value;
};

// What a plan computes. Nothing that these do not need is run.
struct Goals {
  // Plan::outputs begins with these, which the forward half computes.
  std::vector<Value> outputs;
  // The forward half does not read a gradient that is an input, or a view of one.
  std::vector<Seed> seeds;
  std::vector<Accumulator> accumulators;
  // Plan::outputs ends with the gradients of these float values, which are zeros where none arrives.
  std::vector<Value> gradients_of;
  // Computes cheap activations again in the backward half, rather than keeping them.
  bool recompute = false;
  // The forward half ends with these, and they follow all that can fail before them in the graph.
  std::vector<Store> stores;
  PlanLimits limits;
  // For finding where values stop being finite: see compiler/probes.h.
  bool probed = false;
  // Passed on to the plan. PlanBuilder keeps it in step with the graph.
  Signature signature;
};

// Differentiates, fuses and plans memory. The graph is rewritten on the way, and is of no use afterwards.
// Fails with kUnsupported, naming every such node, where a gradient must pass through one that has none.
Plan Compile(Graph& graph, const Goals& goals);

}  // namespace ontrain
