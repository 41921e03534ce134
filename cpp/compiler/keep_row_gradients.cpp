#include <algorithm>
#include <utility>

#include "compiler/passes.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// The node that adds some rows to a table of zeros, if that is all that the term is. Else null.
const Node* ScatterOfRows(const GradientTerm& term, Value table) {
  const Node& node = term.gradient.node();
  return term.parameter == table && node.op == Op::kScatterAdd && node.As<Axis>().axis == 0 ? &node : nullptr;
}

// A row that is kept apart is copied several times, and its index is sorted.
bool AreFew(Value rows, Value table) { return 16 * (rows.size() + (32 * rows.dim(0))) <= table.size(); }

}  // namespace

std::vector<Store> KeepRowGradients(const Goals& goals, std::vector<GradientTerm>& terms, Signature& signature) {
  std::vector<Store> stores;
  for (const auto& [table, slot, by_rows] : goals.accumulators) {
    if (by_rows == ByRows::kNever) continue;
    const auto is_own = [slot](const GradientTerm& term) { return term.slot == slot; };
    const auto is_dense = [&](const GradientTerm& term) { return is_own(term) && !ScatterOfRows(term, table); };
    if (std::ranges::none_of(terms, is_own) || std::ranges::any_of(terms, is_dense)) continue;

    Graph& graph = table.graph();
    std::vector<Value> rows;
    std::vector<Value> indices;
    for (const GradientTerm& term : terms) {
      if (!is_own(term)) continue;
      graph.ResumeOrigin(term.origin);
      rows.push_back(term.gradient.node().inputs[0]);
      indices.push_back(CheckIndices(term.gradient.node().inputs[1], {.size = table.dim(0), .noun = "index"}));
    }
    const Value all = Concat(rows, 0);
    if (by_rows == ByRows::kIfFew && !AreFew(all, table)) continue;

    std::erase_if(terms, is_own);
    for (const auto& [role, value] :
         {std::pair(Slot::Role::kGradientRows, all), {Slot::Role::kRowIndices, Concat(indices, 0)}}) {
      stores.push_back({graph.Input(static_cast<int>(signature.slots.size()), value.type(), value.shape()), value});
      signature.slots.push_back({role, signature.slots[slot].name, value.type(), value.shape()});
    }
  }
  return stores;
}

}  // namespace ontrain
