#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "training/step/draft.h"

namespace ontrain::training {

// The last steps of a language model, which make each position's logits from its hidden state: products with a matrix,
// LoRA's among them, and elementwise functions such as a bias or a soft cap. The logits outweigh all other activations,
// so these steps are replayed on just the rows that count.
class Projection {
 public:
  explicit Projection(Value logits);

  // If not, rows are taken from the whole logits.
  [[nodiscard]] bool is_found() const { return !steps_.empty(); }

  // [rows, classes]. `rows` are int64, and count through all axes of the logits but the last.
  [[nodiscard]] Value At(Value rows) const;

  // Calls `score` with the logits of one chunk of the rows after another, and with the chunk's start among them. With
  // `gradient`, `score` gives the gradient of those logits, which goes straight back to the hidden states and is seeded
  // there. So no chunk's logits outlive it.
  void InChunks(Draft& draft, Value rows, bool gradient, FunctionRef<Value(Value logits, int64_t start)> score) const;

 private:
  // What the steps read.
  struct Source {
    Value value;
    // It has a row for each position, unlike a matrix or a bias.
    bool has_rows = false;
  };

  bool FindSteps();
  // `sources` stand in for sources_.
  [[nodiscard]] Value Replay(const std::vector<Value>& sources, int64_t rows) const;
  [[nodiscard]] std::vector<Value> SourcesAt(Value rows) const;

  Value logits_;
  std::vector<Source> sources_;
  // In the graph's order.
  std::vector<Value> steps_;
};

}  // namespace ontrain::training
