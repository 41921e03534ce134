#pragma once

#include <span>
#include <vector>

#include "compiler/compile.h"
#include "compiler/program.h"
#include "graph/graph.h"

// The passes of Compile, a file each, in the order in which they run.
namespace ontrain {

// One of the terms that add up to a parameter's gradient.
struct GradientTerm {
  // The parameter, or a view of all of it: the gradient is added to the same view of the accumulator.
  Value parameter;
  Value gradient;
  int slot = 0;
  int origin = 0;
};

struct Gradients {
  std::vector<GradientTerm> terms;
  // For Goals::gradients_of.
  std::vector<Value> requested;
};

// Adds the backward half to the graph, for the values between the seeds and what is asked for, and no others.
Gradients Differentiate(Graph& graph, const Goals& goals);

// Takes out the terms of each table whose gradient is to be given as rows, and adds the slots and stores for those.
std::vector<Store> KeepRowGradients(const Goals& goals, std::vector<GradientTerm>& terms, Signature& signature);

// What a program must bring about.
struct Roots {
  // Contiguous.
  std::vector<Value> outputs;
  std::vector<Store> stores;
  std::vector<GradientTerm> gradient_terms;
  // The first node of the backward half.
  int backward_begin = 0;
  // The backward half ends with these.
  std::vector<Store> backward_stores{};
};

// Lists the nodes that the roots need, which removes dead code, and folds the small constant ones.
Program Schedule(Graph& graph, const Roots& roots);

// Replaces each task of these fused primitives by the tasks of its decomposition.
void DecomposeFused(Program& program, std::span<const Op> ops, Evaluator evaluator);

// Lets the kernels that compute a parameter's gradient add straight into its accumulator. The small gradients that
// cannot are added together, at the end.
void AccumulateDirectly(Program& program);

// Lets lookups and products read halves as they are, and widens the others just before their first reader.
void WidenLate(Program& program);

// Moves additions and clamps into the products, convolutions and norms before them.
void FuseEpilogues(Program& program);

// Has the backward half compute values again instead of keeping them: always those that come from constants alone,
// such as dequantised or widened weights, and with `activations` all that are cheap for their size.
void Recompute(Program& program, bool activations);

// Merges neighbouring elementwise tasks of one shape, so that their intermediate values never reach memory.
void FuseElementwise(Program& program, int most_operands);

// Moves each store of a computed value as early as is safe, so that an update holds one parameter's new values at a
// time. Where it can, the formula or the scatter that computes the value writes it there itself.
void HoistStores(Program& program);

// Follows each task with those that record its results' extremes, in a new slot. See compiler/probes.h.
void AddProbes(Program& program, Signature& signature);

// Gives each buffer its offset in the arena, from when it is written and last read. Returns the arena's size.
int64_t PlanMemory(Program& program, int64_t page_bytes);

}  // namespace ontrain
