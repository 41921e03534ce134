#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "compiler/passes.h"
#include "graph/checks.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// Whether a view holds each element of its base exactly once.
bool IsWholeView(Value view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] > 1 && view.strides()[axis] == 0) return false;
  }
  return view.size() == view.base().size();
}

class Differentiator {
 public:
  Differentiator(Graph& graph, const Goals& goals)
      : graph_(graph), goals_(goals), active_(graph.value_count()), requested_bases_(graph.value_count()) {
    for (const auto& [parameter, slot, by_rows] : goals.accumulators) {
      slots_[parameter.id()] = slot;
      active_[parameter.id()] = true;
    }
    for (const Value value : goals.gradients_of) {
      active_[value.id()] = true;
      requested_bases_[value.base().id()] = true;
    }
    for (const Node& node : graph.nodes()) {
      if (node.op == Op::kDetach || !HasActiveInput(node)) continue;
      for (const Value output : node.outputs) active_[output.id()] = output.is_float();
    }
  }

  Gradients Run() {
    const int forward_nodes = graph_.node_count();
    for (const auto& [value, gradient] : goals_.seeds) {
      RequireShape(gradient, value.shape(), "A gradient");
      if (active_[value.id()]) Contribute(value, gradient, value.node().origin);
    }
    for (int id = forward_nodes - 1; id >= 0; --id) Propagate(graph_.nodes()[id]);
    ReportBlockers();
    for (const Value value : goals_.gradients_of) {
      const Value gradient = Total(value);
      result_.requested.push_back(gradient ? gradient : FullLike(value, 0));
    }
    return std::move(result_);
  }

 private:
  // What has arrived for one value. The gradients of its slices wait, to be laid side by side in one pass.
  struct Terms {
    Value sum;
    std::vector<Value> pieces;
    std::vector<Region> regions;
  };

  [[nodiscard]] bool IsActive(Value value) const { return value && active_[value.id()]; }

  [[nodiscard]] bool HasActiveInput(const Node& node) const {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [&](Value input) { return IsActive(input); });
  }

  void Contribute(Value value, Value gradient, int origin) {
    const auto slot = slots_.find(value.base().id());
    // A parameter's terms go to its accumulator one by one, so that none is held, unless their sum is asked for.
    if (slot != slots_.end() && IsWholeView(value) && !requested_bases_[value.base().id()]) {
      result_.terms.push_back({value, gradient, slot->second, origin});
      return;
    }
    Value& sum = terms_[value.id()].sum;
    sum = sum ? sum + gradient : gradient;
  }

  // Null if nothing has arrived.
  Value Total(Value value) {
    const auto found = terms_.find(value.id());
    if (found == terms_.end()) return {};
    Terms& terms = found->second;
    if (!terms.pieces.empty()) {
      const Value assembled = Assemble(terms.pieces, std::move(terms.regions), value.shape());
      terms = {terms.sum ? terms.sum + assembled : assembled, {}, {}};
    }
    return terms.sum;
  }

  void Propagate(const Node& node) {
    graph_.ResumeOrigin(node.origin);
    std::vector<Value> output_gradients;
    for (const Value output : node.outputs) output_gradients.push_back(Total(output));
    if (std::count(output_gradients.begin(), output_gradients.end(), Value()) == std::ssize(node.outputs)) return;

    if (const auto slot = slots_.find(node.outputs[0].id()); slot != slots_.end()) {
      result_.terms.push_back({node.outputs[0], output_gradients[0], slot->second, node.origin});
    } else if (node.op == Op::kSlice && IsActive(node.inputs[0])) {
      Terms& terms = terms_[node.inputs[0].id()];
      terms.pieces.push_back(output_gradients[0]);
      terms.regions.push_back(node.As<Region>());
    } else {
      ApplyRule(node, output_gradients);
    }
  }

  void ApplyRule(const Node& node, const std::vector<Value>& output_gradients) {
    std::vector<bool> wanted;
    for (const Value input : node.inputs) wanted.push_back(IsActive(input));
    // The activation comes first among the inputs and so last here, where it may overwrite the output's gradient.
    for (size_t input = node.inputs.size(); input-- > 0;) {
      if (!wanted[input]) continue;
      Value gradient;
      try {
        gradient = GradientOf({node, input, output_gradients, wanted});
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kUnsupported && error.code() != ErrorCode::kCustomOp) throw;
        blockers_.emplace(node.origin, error);
        gradient = FullLike(node.inputs[input], 0);  // To find the blockers behind this one.
      }
      if (gradient) Contribute(node.inputs[input], gradient, node.origin);
    }
  }

  void ReportBlockers() const {
    if (blockers_.empty()) return;
    std::string list;
    for (const auto& [origin, error] : blockers_) list += Text("\n- ", graph_.origins()[origin], ": ", error.what());
    Fail(blockers_.begin()->second.code(),
         "No gradient can pass through these nodes. Leave the parameters before them out of `trainable`:", list);
  }

  Graph& graph_;
  const Goals& goals_;
  // By value of the forward half: whether it depends on something whose gradient is asked for.
  std::vector<bool> active_;
  std::vector<bool> requested_bases_;
  // By value: each parameter's accumulator.
  std::unordered_map<int, int> slots_;
  std::unordered_map<int, Terms> terms_;
  std::map<int, Error> blockers_;
  Gradients result_;
};

}  // namespace

Gradients Differentiate(Graph& graph, const Goals& goals) { return Differentiator(graph, goals).Run(); }

}  // namespace ontrain
