#pragma once

#include <cstdint>
#include <vector>

#include "base/tensor.h"
#include "training/options.h"

// A loss's targets are checked, counted and laid out before anything runs, so that a bad one changes nothing.
namespace ontrain::training {

// What a compiled loss expects.
struct TargetLayout {
  // Class indices; otherwise floats, one for each element of the output.
  bool indices = false;
  Shape shape;
  int64_t classes = 0;
  // What a mean over floats divides by, and what accuracy is a share of.
  int64_t count = 0;
  int64_t predictions = 0;
  // If not zero, only so many rows of logits are computed: those that count, and padding.
  int64_t picked_rows = 0;
};

// The tensors that a loss reads on each run, in this order:
// - the scale of the loss, of rank 0;
// - int64 labels [rows], all in range; or the floats, in the layout's shape;
// - with labels: float [rows], 1 where the label counts and otherwise 0;
// - with picked rows: int64 [rows], which they are.
struct Targets {
  std::vector<Tensor> tensors;
  // What a mean divides by.
  double count = 0;
  int64_t predictions = 0;
};

// `target` is null for a loss that the model computes. `mask` is the attention mask, if there is one.
Targets ReadTargets(const LossOptions& loss, const TargetLayout& layout, const Tensor* target, const Tensor* mask);

// No fewer than the labels that a causal loss counts, and rounded up so that few numbers occur.
int64_t RowsToPick(const LossOptions& loss, const Tensor& target, const Tensor* mask);

bool EqualButForUnitAxes(Shape a, Shape b);

}  // namespace ontrain::training
