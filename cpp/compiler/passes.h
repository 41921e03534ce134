#pragma once

#include <vector>

#include "compiler/compile.h"
#include "compiler/program.h"
#include "graph/graph.h"

// The passes of Compile, a file each, in the order in which they run.
namespace ontrain {

// One term of a parameter's gradient.
struct Deposit {
  // The parameter, or a view of all of it: the gradient is added to the same view of the accumulator.
  Value parameter;
  Value gradient;
  int slot = 0;
  int origin = 0;
};

struct Gradients {
  std::vector<Deposit> deposits;
  // For Goals::gradients_of.
  std::vector<Value> requested;
};

// Adds the backward half to the graph, for the values between the seeds and what is asked for, and no others.
Gradients Differentiate(Graph& graph, const Goals& goals);

// Lists the nodes that the contiguous outputs and the deposits need, with small constant ones folded.
// Nodes from `backward_begin` on are the backward half.
Program Schedule(Graph& graph, const std::vector<Value>& outputs, const std::vector<Deposit>& deposits,
                 int backward_begin);

// Lets the kernels that compute a parameter's gradient add straight into its accumulator.
void AccumulateDirectly(Program& program);

// Moves additions and clamps into the products, convolutions and norms before them.
void FuseEpilogues(Program& program);

// Has the backward half compute values again instead of keeping them: always those that come from constants alone,
// such as dequantised weights, and with `activations` all that are cheap for their size.
void Recompute(Program& program, bool activations);

// Merges neighbouring elementwise tasks of one shape, so that their intermediate values never reach memory.
void FuseElementwise(Program& program);

// Gives each buffer its offset in the arena, from when it is written and last read. Returns the arena's size.
int64_t PlanMemory(Program& program);

}  // namespace ontrain
