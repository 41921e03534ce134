#include "kernels/optimizer.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "base/parallel.h"
#include "kernels/simd.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

constexpr int64_t kPieceElements = 16384;

// A run of one tensor's elements.
struct Piece {
  size_t tensor = 0;
  size_t begin = 0;
  int count = 0;
};

// Cuts a list of tensors into pieces of bounded size.
class Pieces {
 public:
  void AddTensor(int64_t size) {
    for (int64_t begin = 0; begin < size; begin += kPieceElements) {
      pieces_.push_back(
          {tensors_, static_cast<size_t>(begin), static_cast<int>(std::min(kPieceElements, size - begin))});
    }
    elements_ += size;
    ++tensors_;
  }

  [[nodiscard]] size_t size() const { return pieces_.size(); }

  // A few small tensors do not wake the pool.
  void ForEach(FunctionRef<void(size_t, const Piece&)> task) const {
    const auto count = static_cast<int64_t>(size());
    ParallelRanges(count, elements_ <= kPieceElements ? count + 1 : 1, [&](int64_t begin, int64_t end) {
      for (auto i = static_cast<size_t>(begin); i < static_cast<size_t>(end); ++i) task(i, pieces_[i]);
    });
  }

 private:
  std::vector<Piece> pieces_;
  size_t tensors_ = 0;
  int64_t elements_ = 0;
};

Float4 ZeroIfTiny(Float4 value) { return Drop(Abs(value) < Constant(kTinyMoment), value); }

template <bool kPenalized>
void AdamPiece(const AdamUpdate& update, const Piece& piece, float gradient_scale) {
  const AdamCoefficients& coefficients = update.coefficients;
  const Float4 scale = Splat(gradient_scale);
  const Float4 beta1 = Splat(coefficients.beta1);
  const Float4 beta2 = Splat(coefficients.beta2);
  const Float4 gain1 = Splat(coefficients.gain1);
  const Float4 gain2 = Splat(coefficients.gain2);
  const Float4 epsilon = Splat(coefficients.epsilon);
  const Float4 rate = Splat(coefficients.rate);
  const Float4 kept = Splat(coefficients.kept);
  const Float4 penalty = Splat(coefficients.penalty);

  float* weights = update.weights + piece.begin;
  float* first = update.first_moment + piece.begin;
  float* second = update.second_moment + piece.begin;
  const float* gradient = update.gradient + piece.begin;
  ForEachVector(piece.count, [&](int i, int lanes) {
    const Float4 w = LoadPartial(weights + i, lanes);
    Float4 g = LoadPartial(gradient + i, lanes) * scale;
    if constexpr (kPenalized) g = MultiplyAdd(penalty, w, g);
    const Float4 m = ZeroIfTiny(MultiplyAdd(beta1, LoadPartial(first + i, lanes), gain1 * g));
    const Float4 v = ZeroIfTiny(MultiplyAdd(beta2, LoadPartial(second + i, lanes), gain2 * g * g));
    StorePartial(first + i, m, lanes);
    StorePartial(second + i, v, lanes);
    StorePartial(weights + i, NegatedMultiplyAdd(rate, m / (Sqrt(v) + epsilon), w * kept), lanes);
  });
}

void SgdPiece(const SgdUpdate& update, const Piece& piece, float gradient_scale) {
  const Float4 scale = Splat(gradient_scale);
  const Float4 rate = Splat(update.coefficients.rate);
  const Float4 momentum = Splat(update.coefficients.momentum);
  const Float4 penalty = Splat(update.coefficients.penalty);
  const bool nesterov = update.nesterov;
  float* weights = update.weights + piece.begin;
  float* velocity = update.velocity == nullptr ? nullptr : update.velocity + piece.begin;
  const float* gradient = update.gradient + piece.begin;
  ForEachVector(piece.count, [&](int i, int lanes) {
    const Float4 w = LoadPartial(weights + i, lanes);
    Float4 g = MultiplyAdd(penalty, w, LoadPartial(gradient + i, lanes) * scale);
    if (velocity != nullptr) {
      const Float4 v = ZeroIfTiny(MultiplyAdd(momentum, LoadPartial(velocity + i, lanes), g));
      StorePartial(velocity + i, v, lanes);
      g = nesterov ? MultiplyAdd(momentum, v, g) : v;
    }
    StorePartial(weights + i, NegatedMultiplyAdd(rate, g, w), lanes);
  });
}

double SumOfSquares(const float* values, int count) {
  constexpr int kBlock = 512;
  constexpr int kChains = 4;
  double total = 0;
  int i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    Float4 sums[kChains] = {};
    for (int j = i; j < i + kBlock; j += kChains * kLanes) {
      for (int chain = 0; chain < kChains; ++chain) {
        const Float4 value = Load(values + j + (chain * kLanes));
        sums[chain] = MultiplyAdd(value, value, sums[chain]);
      }
    }
    const float block = SumOfLanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    // The rest is done in double precision, where no float's square overflows.
    if (!std::isfinite(block)) break;
    total += block;
  }
  for (; i < count; ++i) total += static_cast<double>(values[i]) * values[i];
  return total;
}

}  // namespace

void ApplyAdam(std::span<const AdamUpdate> updates, float gradient_scale) {
  Pieces pieces;
  for (const AdamUpdate& update : updates) pieces.AddTensor(update.size);
  pieces.ForEach([&](size_t /*index*/, const Piece& piece) {
    const AdamUpdate& update = updates[piece.tensor];
    (update.coefficients.penalty != 0 ? AdamPiece<true> : AdamPiece<false>)(update, piece, gradient_scale);
  });
}

void ApplySgd(std::span<const SgdUpdate> updates, float gradient_scale) {
  Pieces pieces;
  for (const SgdUpdate& update : updates) pieces.AddTensor(update.size);
  pieces.ForEach([&](size_t /*index*/, const Piece& piece) { SgdPiece(updates[piece.tensor], piece, gradient_scale); });
}

double SumOfSquares(std::span<const std::span<const float>> tensors) {
  Pieces pieces;
  for (const std::span<const float> tensor : tensors) pieces.AddTensor(static_cast<int64_t>(tensor.size()));
  std::vector<double> sums(pieces.size());
  pieces.ForEach([&](size_t index, const Piece& piece) {
    sums[index] = SumOfSquares(tensors[piece.tensor].data() + piece.begin, piece.count);
  });
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

}  // namespace ontrain::kernels
