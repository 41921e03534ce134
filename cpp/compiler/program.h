#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/plan.h"

namespace ontrain {

// A plan in the making, which the passes rewrite. Each buffer in the arena is written by exactly one task.
struct Program {
  struct Task : Instruction {
    bool backward = false;
    // Set by a pass; Sweep then erases the task.
    bool dropped = false;
  };

  struct Storage {
    // Arena offsets are chosen last.
    BufferPlace place;
    DataType type = DataType::kFloat32;
    int64_t elements = 0;

    [[nodiscard]] bool in_arena() const { return place.space == BufferPlace::Space::kArena; }
  };

  std::vector<Task> tasks;
  std::vector<Storage> buffers;
  std::vector<Tensor> constants;
  std::vector<View> outputs;

  int AddBuffer(Storage storage);
  // Whether the view is all of its buffer, in order.
  [[nodiscard]] bool Covers(const View& view) const;
  // By buffer: how many operands read it. Being an output counts as one more.
  [[nodiscard]] std::vector<int> CountReaders() const;
  // By buffer: the task that writes it, for those in the arena; else -1.
  [[nodiscard]] std::vector<int> FindWriters() const;
  // Erases the tasks that are dropped or that nothing needs, and the optional outputs that nothing reads.
  void Sweep();
};

// The same elements in the same order under another shape, if strides can express it.
std::optional<View> ReshapedView(const View& view, const Shape& shape);

}  // namespace ontrain
