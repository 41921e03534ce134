// The forward pass keeps a running softmax over the tiles, and the backward pass computes each tile's probabilities
// again, as in FlashAttention (Dao et al., 2022).
#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "graph/primitives.h"
#include "kernels/gemm/packing.h"
#include "kernels/softmax.h"
#include "kernels/vector_math.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)
using gemm::Matrix;

constexpr int kKeyBlock = 240;
constexpr ptrdiff_t kStride = gemm::PaddedStride(kKeyBlock);
constexpr ptrdiff_t kTurnedStride = gemm::PaddedStride(kQueryBlock);

struct Scratch {
  float scores[kQueryBlock * kStride];
  float gradients[kQueryBlock * kStride];
  float turned[kKeyBlock * kTurnedStride];
  float panels[kWidestAttention * RoundUp(kWidestAttention, gemm::kPanelWidth)];
};
static_assert(sizeof(Scratch) <= kThreadScratchBytes && kKeyBlock <= kWidestAttention);

// The keys from `begin` to `end`.
struct Span {
  int begin = 0;
  int end = 0;
};

// Some queries of a head, which meet its keys a tile at a time.
class QueryBlock {
 public:
  QueryBlock(const AttentionHead& head, int first)
      : head_(head),
        first_(first),
        rows_(std::min(kQueryBlock, head.queries - first)),
        scratch_(*reinterpret_cast<Scratch*>(ThreadScratch())) {}

  void Attend(float* y) {
    y += ptrdiff_t{first_} * head_.width;
    std::fill_n(y, rows_ * head_.width, 0.0F);
    std::array<float, kQueryBlock> largest{};
    std::array<float, kQueryBlock> sums{};
    largest.fill(-kInfinity);
    for (const Span visible = VisibleKeys(); NextTile(visible);) {
      for (int row = 0; row < rows_; ++row) {
        float* scores = scratch_.scores + (row * kStride);
        const float before = largest[row];
        largest[row] = std::max(before, LargestOf(scores, columns_));
        const float shift = ShiftFor(largest[row]);
        if (largest[row] != before) {
          const float correction = ExpOfNonPositive(Splat(before - shift))[0];
          sums[row] *= correction;
          Scale(y + (ptrdiff_t{row} * head_.width), head_.width, correction);
        }
        sums[row] += SumExponentials(scores, columns_, shift, scores);
        ApplyDropout(row, scores);
      }
      AddProduct({scratch_.scores, kStride}, TileOf(head_.v, head_.width), y, rows_, head_.width, columns_);
    }
    for (int row = 0; row < rows_; ++row) {
      const float factor = sums[row] == 0 ? 0 : 1 / sums[row];
      Scale(y + (ptrdiff_t{row} * head_.width), head_.width, factor);
      if (head_.shifts != nullptr) head_.shifts[first_ + row] = ShiftFor(largest[row]);
      if (head_.factors != nullptr) head_.factors[first_ + row] = factor;
    }
  }

  void AddGradients(const AttentionGradients& all) {
    const Matrix dy = RowsOf(all.dy, head_.width);
    for (const Span visible = VisibleKeys(); NextTile(visible);) {
      Multiply(dy, TileOf(head_.v, head_.width).Transposed(), {scratch_.gradients, kStride}, rows_, columns_,
               head_.width);
      for (int row = 0; row < rows_; ++row) ToGradients(row, all.means[first_ + row]);
      Replace(scratch_.gradients, false);
      AddProduct({scratch_.gradients, kStride}, TileOf(head_.k, head_.depth),
                 all.dq + (ptrdiff_t{first_} * head_.depth), rows_, head_.depth, columns_);
      AddToKeys(scratch_.gradients, RowsOf(head_.q, head_.depth), all.dk);
      AddToKeys(scratch_.scores, dy, all.dv);
    }
  }

 private:
  [[nodiscard]] Matrix RowsOf(const float* data, int width) const { return Matrix{data, width}.From(first_, 0); }
  [[nodiscard]] Matrix TileOf(const float* data, int width) const { return Matrix{data, width}.From(key_, 0); }

  // The row of the bias that a query has at `key`, and the keys around that one for which it has the same.
  [[nodiscard]] std::pair<const float*, Span> BiasAround(int row, int key) const {
    Span same{0, head_.keys};
    if (head_.cuts == nullptr) return {head_.bias.At(first_ + row, 0), same};
    int choice = 0;
    for (int i = 0; i < 2; ++i) {
      const auto cut = static_cast<int>(std::clamp<int64_t>(head_.cuts[(2 * (first_ + row)) + i], 0, head_.keys));
      choice |= key >= cut ? 1 << i : 0;
      same = key >= cut ? Span{std::max(same.begin, cut), same.end} : Span{same.begin, std::min(same.end, cut)};
    }
    return {head_.bias.At(choice, 0), same};
  }

  // The first key from `key` on, in steps of 1 or -1, that the bias does not hide from a query; or else `stop`.
  [[nodiscard]] int NextVisible(int row, int key, int stop, int step) const {
    while (key != stop) {
      const auto [bias, same] = BiasAround(row, key);
      for (const int end = step > 0 ? std::min(stop, same.end) : std::max(stop, same.begin - 1); key != end;
           key += step) {
        if (!(bias[key] <= kHiddenScore)) return key;
      }
    }
    return stop;
  }

  // All but the keys at either end that the bias hides from each of the queries.
  [[nodiscard]] Span VisibleKeys() const {
    if (head_.bias.data == nullptr) return {0, head_.keys};
    Span visible{head_.keys, 0};
    for (int row = (head_.bias.row_stride == 0 ? 1 : rows_) - 1; row >= 0; --row) {
      const int begin = NextVisible(row, 0, head_.keys, 1);
      // A query that sees no key may still spread itself over them all.
      if (begin == head_.keys) return {0, head_.keys};
      visible = {std::min(visible.begin, begin), NextVisible(row, head_.keys - 1, visible.end - 1, -1) + 1};
    }
    return visible;
  }

  // Goes through the tile's keys in runs for which a query has one row of the bias.
  template <typename Visit>
  void ForEachRun(int row, Visit visit) const {
    for (int key = key_, end = 0; key < key_ + columns_; key = end) {
      const auto [bias, same] = BiasAround(row, key);
      end = std::min(same.end, key_ + columns_);
      visit(bias + key, (row * kStride) + (key - key_), end - key);
    }
  }

  // The tile's bias, which may be laid out where its scores will be.
  Matrix BiasOfTile() {
    if (head_.cuts == nullptr) return head_.bias.data != nullptr ? head_.bias.From(first_, key_) : Matrix();
    for (int row = 0; row < rows_; ++row) {
      ForEachRun(row,
                 [&](const float* bias, ptrdiff_t at, int count) { std::copy_n(bias, count, scratch_.scores + at); });
    }
    return {scratch_.scores, kStride};
  }

  // Where the bias replaces the product, sets the tile to that bias, or else to 0.
  void Replace(float* tile, bool with_bias) const {
    if (head_.replaced == nullptr) return;
    for (int row = 0; row < rows_; ++row) {
      ForEachRun(row, [&](const float* bias, ptrdiff_t at, int count) {
        const float* replaced = head_.replaced + (bias - head_.bias.data);
        for (int i = 0; i < count; ++i) {
          if (replaced[i] != 0) tile[at + i] = with_bias ? bias[i] : 0;
        }
      });
    }
  }

  // Moves on to the next keys, if there are any, and computes their scores.
  bool NextTile(Span visible) {
    key_ = std::max(key_ + columns_, visible.begin);
    columns_ = std::min(kKeyBlock, visible.end - key_);
    if (columns_ == 0) return false;
    const Matrix bias = BiasOfTile();
    Multiply(RowsOf(head_.q, head_.depth), TileOf(head_.k, head_.depth).Transposed(),
             {scratch_.scores, kStride, bias.data, bias.row_stride}, rows_, columns_, head_.depth);
    Replace(scratch_.scores, true);
    return true;
  }

  // Turns a row's scores into probabilities, and those probabilities' gradients into the scores'.
  void ToGradients(int row, float mean) {
    float* scores = scratch_.scores + (row * kStride);
    float* gradients = scratch_.gradients + (row * kStride);
    ApplyDropout(row, gradients);
    const float shift = head_.shifts[first_ + row];
    const float factor = head_.factors[first_ + row];
    ForEachVector(columns_, [=](int i, int lanes) {
      const Float4 probability =
          ZeroIfSubnormal(ExpOfNonPositive(LoadPartial(scores + i, lanes, shift) - shift) * factor);
      Store(scores + i, probability);
      Store(gradients + i, ZeroIfSubnormal((LoadPartial(gradients + i, lanes) - mean) * probability));
    });
    if (head_.dropout.ratio > 0) Rescale(scores);
  }

  void ApplyDropout(int row, float* values) {
    if (head_.dropout.ratio == 0) return;
    head_.dropout.Draw(head_.first_score + (int64_t{first_ + row} * head_.keys) + key_, columns_, kept_.data());
    Rescale(values);
  }

  // By the mask that was drawn last.
  void Rescale(float* values) const {
    const Float4 scale = Splat(static_cast<float>(1 / (1.0 - head_.dropout.ratio)));
    for (int i = 0; i < columns_; i += kLanes) {
      const Int4 kept = {kept_[i], kept_[i + 1], kept_[i + 2], kept_[i + 3]};
      Store(values + i, Keep(kept != 0, LoadPartial(values + i, columns_ - i) * scale));
    }
  }

  // Adds the transposed tile times `rows` to the tile's rows of `total`, unless that is null.
  void AddToKeys(const float* tile, const Matrix& rows, float* total) {
    if (total == nullptr) return;
    gemm::TransposeBlock({tile, kStride}, rows_, columns_, scratch_.turned, kTurnedStride);
    AddProduct({scratch_.turned, kTurnedStride}, rows, total + (key_ * rows.row_stride), columns_,
               static_cast<int>(rows.row_stride), rows_);
  }

  void AddProduct(const Matrix& left, const Matrix& right, float* total, int rows, int columns, int depth) {
    Multiply(left, right, {total, columns, total, columns}, rows, columns, depth);
  }

  void Multiply(const Matrix& left, const Matrix& right, const gemm::Target& target, int rows, int columns, int depth) {
    gemm::MultiplyBlock(left, gemm::PackPanels(right, depth, columns, scratch_.panels), target, rows, columns, depth);
  }

  const AttentionHead& head_;
  const int first_;
  const int rows_;
  Scratch& scratch_;
  // The tile's first key, and its number of keys.
  int key_ = 0;
  int columns_ = 0;
  std::array<uint8_t, kKeyBlock> kept_{};
};

}  // namespace

void AttendBlock(const AttentionHead& head, int first, float* y) { QueryBlock(head, first).Attend(y); }

void AttentionGradient(const AttentionHead& head, const AttentionGradients& gradients) {
  std::fill_n(gradients.dq, head.queries * head.depth, 0.0F);
  if (gradients.dk != nullptr) std::fill_n(gradients.dk, head.keys * head.depth, 0.0F);
  if (gradients.dv != nullptr) std::fill_n(gradients.dv, head.keys * head.width, 0.0F);
  for (int first = 0; first < head.queries; first += kQueryBlock) QueryBlock(head, first).AddGradients(gradients);
}

}  // namespace ontrain::kernels
