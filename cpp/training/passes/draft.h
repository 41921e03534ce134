#pragma once

#include <utility>
#include <vector>

#include "compiler/compile.h"
#include "cpu/executable.h"
#include "graph/graph.h"
#include "lowering/lower.h"

namespace ontrain::training {

// A lowered model, on its way to a plan.
struct Draft {
  // One more tensor that each run supplies, in the order of these calls.
  Value Extra(DataType type, Shape shape) { return graph.Input(next_slot++, type, std::move(shape)); }
  // Whether the value is a trainable parameter, or a view of one.
  [[nodiscard]] bool Trains(Value value) const {
    const Node& node = value.base().node();
    const auto id = static_cast<size_t>(node.id);
    return id < trainable_nodes.size() && trainable_nodes[id];
  }

  Graph graph{cpu::RunInstruction};
  lowering::Bindings bindings;
  // One for each wanted name.
  std::vector<Value> values;
  Goals goals;
  int next_slot = 0;
  std::vector<bool> trainable_nodes;
};

}  // namespace ontrain::training
