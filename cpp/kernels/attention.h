#pragma once

#include "kernels/elementwise.h"
#include "kernels/gemm/matrix.h"

// softmax(q k' + bias) v for one head, a tile of scores at a time. These run on the calling thread, inside a task.
namespace ontrain::kernels {

// The queries that share a tile of scores.
inline constexpr int kQueryBlock = 96;

// Its tensors are dense, not empty, and no wider than kWidestAttention.
struct AttentionHead {
  int queries = 0;
  int keys = 0;
  int depth = 0;
  int width = 0;
  // [queries, depth], [keys, depth] and [keys, width].
  const float* q = nullptr;
  const float* k = nullptr;
  const float* v = nullptr;
  // [queries, keys], with dense rows that may all be one. Its data may be null.
  gemm::Matrix bias;
  // Null, or laid out as the bias. Where it is not 0, the score is the bias alone.
  const float* replaced = nullptr;
  // Null, or two for each query. They then choose among the bias's four rows, as in Op::kAttention.
  const int64_t* cuts = nullptr;
  // Of the probabilities, with the place of the head's first one in the mask.
  MaskStream dropout{};
  int64_t first_score = 0;
  // For each query: its probabilities are exp(score - shift) * factor.
  float* shifts = nullptr;
  float* factors = nullptr;
};

// Writes the rows of y [queries, width] from `first`, kQueryBlock of them or all that are left, and their shifts and
// factors unless those are null.
void AttendBlock(const AttentionHead& head, int first, float* y);

struct AttentionGradients {
  const float* dy = nullptr;
  // For each query, the sum of dy * y.
  const float* means = nullptr;
  float* dq = nullptr;
  // Each may be null.
  float* dk = nullptr;
  float* dv = nullptr;
};

void AttentionGradient(const AttentionHead& head, const AttentionGradients& gradients);

}  // namespace ontrain::kernels
