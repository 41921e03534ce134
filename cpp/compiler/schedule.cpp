#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "compiler/passes.h"

namespace ontrain {
namespace {

// By node: whether it is a constant, or computed from constants by small steps alone.
std::vector<bool> FindFoldable(Graph& graph) {
  std::vector<bool> foldable(graph.node_count());
  const auto is_small = [](Value value) { return value.size() <= limits::kShapeInputElements; };
  for (const Node& node : graph.nodes()) {
    if (!node.constant || node.is_view()) continue;
    foldable[node.id] = node.is_leaf() || (is_small(node.outputs[0]) &&
                                           std::all_of(node.inputs.begin(), node.inputs.end(), [&](Value input) {
                                             return !input || (is_small(input) && foldable[input.base().node().id]);
                                           }));
  }
  return foldable;
}

class Scheduler {
 public:
  explicit Scheduler(Graph& graph)
      : graph_(graph), foldable_(FindFoldable(graph)), needed_(graph.node_count()), buffers_(graph.value_count(), -1) {}

  Program Run(const Roots& roots) {
    // A term is added right after the node that computes it. One that nothing computes may read a seed, and so comes
    // last. The forward half has no accumulators, so the terms that it computes wait for its end.
    std::multimap<int, const GradientTerm*> terms_by_node;
    for (const GradientTerm& term : roots.gradient_terms) {
      const Node& source = term.gradient.base().node();
      terms_by_node.emplace(Runs(source) ? std::max(source.id, roots.backward_begin - 1) : graph_.node_count(), &term);
      Need(term.gradient);
    }
    for (const Value output : roots.outputs) Need(output);
    for (const Store& store : roots.stores) Need(store.value);
    for (const Store& store : roots.backward_stores) Need(store.value);
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (!needed_[node->id]) continue;
      for (const Value input : node->inputs) Need(input);
    }

    auto next = terms_by_node.begin();
    for (int id = 0; id <= graph_.node_count(); ++id) {
      if (id < graph_.node_count() && needed_[id]) AddTask(graph_.nodes()[id], id >= roots.backward_begin);
      if (id + 1 == roots.backward_begin) AddStores(roots.stores, /*backward=*/false);
      for (; next != terms_by_node.end() && next->first == id; ++next) AddTerm(*next->second);
    }
    AddStores(roots.backward_stores, /*backward=*/true);
    for (const Value output : roots.outputs) program_.outputs.push_back(ViewOf(output));
    program_.Sweep();
    return std::move(program_);
  }

 private:
  [[nodiscard]] bool Runs(const Node& node) const { return !node.is_leaf() && !foldable_[node.id]; }

  void Need(Value value) {
    if (value && Runs(value.base().node())) needed_[value.base().node().id] = true;
  }

  BufferPlace PlaceOf(Value base) {
    if (base.node().op == Op::kInput) return {BufferPlace::Space::kSlot, base.node().As<InputSlot>().index};
    if (Runs(base.node())) return {};
    program_.constants.push_back(graph_.Evaluate(base));
    return {BufferPlace::Space::kConstant, std::ssize(program_.constants) - 1};
  }

  // Only here, since a value that nothing needs may be larger, such as logits that a loss makes a chunk at a time.
  void RequireFits(Value value) const {
    try {
      ByteCount(value.type(), value.shape());
    } catch (const Error& error) {
      Fail(error.code(), graph_.origins()[value.node().origin], ": ", error.what());
    }
  }

  View ViewOf(Value value) {
    if (!value) return {};
    const Value base = value.base();
    int& buffer = buffers_[base.id()];
    RequireFits(value);
    RequireFits(base);
    if (buffer < 0) buffer = program_.AddBuffer({PlaceOf(base), base.type(), base.size()});
    return value.ViewIn(buffer);
  }

  void AddTask(const Node& node, bool backward) {
    Program::Task task{{node.op, node.attributes, {}, {}, Write::kOverwrite, node.origin}, backward};
    for (const Value input : node.inputs) task.inputs.push_back(ViewOf(input));
    if (TraitsOf(node.op).in_place == PrimitiveTraits::kUpdates) {
      auto updated = task.inputs.end() - std::ssize(node.outputs);
      for (const Value output : node.outputs) buffers_[output.id()] = (updated++)->buffer;
    }
    for (const Value output : node.outputs) task.outputs.push_back(ViewOf(output));
    program_.tasks.push_back(std::move(task));
  }

  void AddStores(const std::vector<Store>& stores, bool backward) {
    std::vector<bool> overwritten(graph_.value_count());
    for (const auto& [target, value] : stores) {
      if (overwritten[value.base().id()]) Fail(ErrorCode::kRuntime, "A store reads what an earlier one overwrites.");
      overwritten[target.id()] = true;
      const View from = ViewOf(value);
      const View to = ViewOf(target);
      // A primitive that updates has put the value there already.
      if (from.buffer == to.buffer) continue;
      program_.tasks.push_back({{Op::kStore, {}, {from}, {to}, Write::kOverwrite, value.node().origin}, backward});
    }
  }

  void AddTerm(const GradientTerm& term) {
    const auto [accumulator, first] = accumulators_.try_emplace(term.slot);
    if (first) {
      accumulator->second =
          program_.AddBuffer({{BufferPlace::Space::kSlot, term.slot}, DataType::kFloat32, term.parameter.size()});
    }
    program_.tasks.push_back({{Op::kStore,
                               {},
                               {ViewOf(term.gradient)},
                               {term.parameter.ViewIn(accumulator->second)},
                               first ? Write::kAddUnlessReset : Write::kAdd,
                               term.origin},
                              /*backward=*/true});
  }

  Graph& graph_;
  // By node.
  std::vector<bool> foldable_;
  std::vector<bool> needed_;
  // By value, and by slot.
  std::vector<int> buffers_;
  std::unordered_map<int, int> accumulators_;
  Program program_;
};

}  // namespace

Program Schedule(Graph& graph, const Roots& roots) { return Scheduler(graph).Run(roots); }

}  // namespace ontrain
