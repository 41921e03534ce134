// Examples do not depend on one another. So while the weights fit in the cache, each task takes a few examples through
// all the steps, and no thread waits for another. With larger weights, the threads share out each step's product.
#include "kernels/recurrent.h"

#include <algorithm>
#include <cstddef>

#include "base/parallel.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/packing.h"
#include "kernels/vector_math.h"
#include "kernels/xnnpack_kernels.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)
using enum Recurrence::Cell;
using gemm::kPanelWidth;
using gemm::Matrix;
using gemm::Range;

constexpr int64_t kCachedWeights = 300'000;
// A gradient that fades over the steps ends here, since subnormal numbers are slow.
constexpr float kFaded = 1e-30F;

// A right operand that is packed once for all steps, in slabs whose panels fit the first-level cache.
class PackedMatrix {
 public:
  PackedMatrix(const Matrix& source, int depth, int columns, float* memory)
      : depth_(depth), columns_(columns), data_(memory) {
    ForEachPanel(depth, [&](Range part, int first, int count) {
      gemm::PackPanels(source.From(first, part.begin), count, static_cast<int>(part.size), PanelAt(part, first, count));
    });
  }

  [[nodiscard]] float* end() const { return data_ + (depth_ * RoundUp(columns_, kPanelWidth)); }

  void Multiply(const Matrix& left, int rows, const gemm::Target& target) const {
    ForEachPanel(static_cast<double>(rows + 2) * depth_ / 8, [&](Range part, int first, int count) {
      const gemm::Target sum =
          first == 0 ? target : gemm::Target{target.data, target.stride, target.data, target.stride};
      gemm::MultiplyBlock(left.From(0, first), {PanelAt(part, first, count), int64_t{count} * kPanelWidth, kPanelWidth},
                          sum.From(0, part.begin), rows, static_cast<int>(part.size), count);
    });
  }

 private:
  static constexpr int kSlab = 256;

  [[nodiscard]] float* PanelAt(Range columns, int first, int count) const {
    return data_ + (first * RoundUp(columns_, kPanelWidth)) + (columns.begin * count);
  }

  // Calls visit(columns, first row, rows) on whole panels of each slab in turn.
  void ForEachPanel(double cycles_a_column, FunctionRef<void(Range, int, int)> visit) const {
    gemm::ForEachRange(DivideRoundingUp(columns_, kPanelWidth), cycles_a_column * kPanelWidth, [&](Range panels) {
      const int64_t begin = panels.begin * kPanelWidth;
      const Range part = {begin, std::min<int64_t>(panels.end() * kPanelWidth, columns_) - begin};
      for (int first = 0; first < depth_; first += kSlab) visit(part, first, std::min(kSlab, depth_ - first));
    });
  }

  int depth_;
  int columns_;
  float* data_;
};

// y[i] = compute(x[i]...), where y may be one of the operands.
template <typename Compute, typename... Operands>
void Map(int count, float* y, Compute compute, const Operands*... x) {
  for (int i = 0; i < count; i += kLanes) StorePartial(y + i, compute(LoadPartial(x + i, count - i)...), count - i);
}

void Multiply(int count, float* y, const float* a, const float* b) {
  Map(count, y, [](Float4 p, Float4 q) { return p * q; }, a, b);
}

// y = a b + c.
void MultiplyAdd(int count, float* y, const float* a, const float* b, const float* c) {
  Map(count, y, [](Float4 p, Float4 q, Float4 r) { return simd::MultiplyAdd(p, q, r); }, a, b, c);
}

void Activate(const GateFunction& function, int count, float* y, const float* x) {
  if (function.kind == GateFunction::kSigmoid) return xnnpack::kSigmoid(count * sizeof(float), x, y, nullptr);
  if (function.kind == GateFunction::kTanh) return Map(count, y, [](Float4 v) { return Tanh(v); }, x);
  const auto line = [own = function](Float4 v) {
    return Clamp((v * own.alpha) + own.beta, Splat(own.bounds.low), Splat(own.bounds.high));
  };
  Map(count, y, line, x);
}

// The gradient of the function's operand, given that of its result y.
void Backpropagate(const GateFunction& function, int count, float* dx, const float* dy, const float* y) {
  const auto compute = [own = function](Float4 d, Float4 v) {
    const Float4 slope = own.kind == GateFunction::kSigmoid ? v * (One() - v) : One() - (v * v);
    const Float4 result = own.kind == GateFunction::kLinear
                              ? Drop((v <= own.bounds.low) | (v >= own.bounds.high), d * own.alpha)
                              : d * slope;
    return Drop(Abs(result) < Constant(kFaded), result);
  };
  Map(count, dx, compute, dy, y);
}

void CopyOrZero(const float* source, int64_t count, float* target) {
  if (source != nullptr) {
    std::copy_n(source, count, target);
  } else {
    std::fill_n(target, count, 0.0F);
  }
}

// One pass through the steps, in either direction.
class Loop {
 public:
  // The floats of the workspace for each example and unit: its state, its cell, and room for a step's other values.
  static constexpr int kPerUnit = 7;

  Loop(const RecurrentLayer& layer, const RecurrentInputs& in, const RecurrentOutputs& out, float* workspace,
       bool backward)
      : layer_(layer),
        in_(in),
        out_(out),
        kind_(layer.recurrence.cell),
        size_(layer.size),
        width_(layer.recurrence.gates() * size_),
        together_(layer.recurrence.gates() == 3 ? 2 * size_ : width_),
        hidden_(workspace),
        cell_(hidden_ + RowAt(layer.batch)),
        spare_(cell_ + RowAt(layer.batch)),
        more_(spare_ + RowAt(layer.batch)),
        weights_(Pack(0, together_, backward, hidden_ + (kPerUnit * RowAt(layer.batch)))),
        candidate_weights_(Pack(together_, width_ - together_, backward, weights_.end())) {}

  void Forward() {
    CopyOrZero(in_.hidden, RowAt(layer_.batch), hidden_);
    CopyOrZero(in_.cell, RowAt(layer_.batch), cell_);
    ForEachGroup([&](int first, int rows) {
      for (int done = 0; done < layer_.steps; ++done) Step(done, first, rows);
    });
  }

  void Backward() {
    CopyOrZero(nullptr, RowAt(layer_.batch), hidden_);
    CopyOrZero(in_.dcell, RowAt(layer_.batch), cell_);
    ForEachGroup([&](int first, int rows) {
      for (int done = layer_.steps - 1; done >= 0; --done) StepBack(done, first, rows);
    });
  }

 private:
  [[nodiscard]] PackedMatrix Pack(int first, int count, bool backward, float* memory) const {
    const Matrix rows = Matrix{in_.weights, size_}.From(first, 0);
    return backward ? PackedMatrix(rows, count, size_, memory) : PackedMatrix(rows.Transposed(), size_, count, memory);
  }

  [[nodiscard]] int TimeOf(int done) const { return layer_.recurrence.reverse ? layer_.steps - 1 - done : done; }
  [[nodiscard]] bool IsActive(int done, int row) const {
    return in_.lengths == nullptr || TimeOf(done) < in_.lengths[row];
  }
  // Offsets of an example in tensors [B, H], [T, B, H] and [T, B, gates * H].
  [[nodiscard]] ptrdiff_t RowAt(int row) const { return ptrdiff_t{row} * size_; }
  [[nodiscard]] ptrdiff_t StateAt(int done, int row) const { return RowAt((TimeOf(done) * layer_.batch) + row); }
  [[nodiscard]] ptrdiff_t GatesAt(int done, int row) const { return StateAt(done, row) * layer_.recurrence.gates(); }
  // An example's row of `all`, as the step before left it.
  [[nodiscard]] const float* Earlier(const float* all, const float* initial, int done, int row) const {
    return done > 0 ? all + StateAt(done - 1, row) : initial + RowAt(row);
  }

  void ForEachGroup(FunctionRef<void(int first, int rows)> run) const {
    const int rows = std::clamp(layer_.batch / 8 * 2, 2, gemm::kRowUnit);
    if (int64_t{width_} * size_ > kCachedWeights || layer_.batch <= rows) {
      run(0, layer_.batch);
    } else {
      ParallelRanges(layer_.batch, rows,
                     [&](int64_t begin, int64_t end) { run(static_cast<int>(begin), static_cast<int>(end - begin)); });
    }
    if (out_.hidden != nullptr) std::copy_n(hidden_, RowAt(layer_.batch), out_.hidden);
    if (out_.cell != nullptr) std::copy_n(cell_, RowAt(layer_.batch), out_.cell);
  }

  void ForEachRow(int first, int rows, FunctionRef<void(int row)> visit) const {
    gemm::ForEachRange(rows, 4.0 * width_, [&](Range part) {
      for (int64_t row = part.begin; row < part.end(); ++row) visit(first + static_cast<int>(row));
    });
  }

  // A GRU's memory is in the place of an LSTM's cell.
  void Step(int done, int first, int rows) const {
    const std::array<GateFunction, 3>& functions = layer_.recurrence.functions;
    const Matrix hidden{hidden_ + RowAt(first), size_};
    float* all_gates = out_.gates + GatesAt(done, first);
    const float* all_sums = in_.sums + GatesAt(done, first);
    weights_.Multiply(hidden, rows, {all_gates, width_, all_sums, width_});
    if (kind_ == kGru) candidate_weights_.Multiply(hidden, rows, {cell_ + RowAt(first), size_, in_.reset_bias, 0});
    const auto open_gates = [&](int row) {
      float* gates = out_.gates + GatesAt(done, row);
      Activate(functions[0], std::min(together_, 3 * size_), gates, gates);
      if (kind_ == kGruResetFirst) Multiply(size_, cell_ + RowAt(row), gates + size_, hidden_ + RowAt(row));
    };
    if (kind_ == kGruResetFirst) {
      ForEachRow(first, rows, open_gates);
      candidate_weights_.Multiply({cell_ + RowAt(first), size_}, rows,
                                  {all_gates + together_, width_, all_sums + together_, width_});
    }
    ForEachRow(first, rows, [&](int row) {
      if (kind_ != kGruResetFirst) open_gates(row);
      float* gates = out_.gates + GatesAt(done, row);
      float* candidate = gates + width_ - size_;
      float* state = hidden_ + RowAt(row);
      float* cell = cell_ + RowAt(row);
      if (kind_ == kGru) MultiplyAdd(size_, candidate, gates + size_, cell, in_.sums + GatesAt(done, row) + together_);
      if (kind_ != kRnn) Activate(functions[1], size_, candidate, candidate);
      if (IsActive(done, row)) Advance(gates, state, cell);
      if (out_.states != nullptr) std::copy_n(state, size_, out_.states + StateAt(done, row));
      if (out_.memories != nullptr) std::copy_n(cell, size_, out_.memories + StateAt(done, row));
    });
  }

  void Advance(const float* gates, float* state, float* cell) const {
    const float* candidate = gates + width_ - size_;
    if (kind_ == kRnn) {
      std::copy_n(gates, size_, state);
    } else if (kind_ == kLstm) {
      Multiply(size_, cell, cell, gates + RowAt(2));
      MultiplyAdd(size_, cell, gates, candidate, cell);
      Activate(layer_.recurrence.functions[2], size_, state, cell);
      Multiply(size_, state, state, gates + size_);
    } else {
      Map(size_, state, [](Float4 h, Float4 z, Float4 c) { return c + (z * (h - c)); }, state, gates, candidate);
    }
  }

  // hidden_ and cell_ hold gradients. The sums' gradients may take the place of the gates, so each is written last.
  void StepBack(int done, int first, int rows) const {
    float* dsums = out_.gates + GatesAt(done, first);
    const gemm::Target dhidden{hidden_ + RowAt(first), size_, hidden_ + RowAt(first), size_};
    ForEachRow(first, rows, [&](int row) {
      float* dstate = hidden_ + RowAt(row);
      if (in_.dstates != nullptr) {
        Map(size_, dstate, [](Float4 a, Float4 b) { return a + b; }, dstate, in_.dstates + StateAt(done, row));
      }
      if (!IsActive(done, row)) {
        std::fill_n(out_.gates + GatesAt(done, row), width_, 0.0F);
        std::fill_n(spare_ + RowAt(row), size_, 0.0F);
      } else if (together_ < width_) {
        GruBack(done, row);
      } else {
        // The state's gradient then reaches the step before only through the product.
        if (kind_ == kLstm) LstmBack(done, row);
        Backpropagate(layer_.recurrence.functions[0], std::min(width_, 3 * size_), out_.gates + GatesAt(done, row),
                      kind_ == kLstm ? more_ + (4 * RowAt(row)) : dstate, in_.sums + GatesAt(done, row));
        std::fill_n(dstate, size_, 0.0F);
      }
    });
    if (kind_ == kGru) candidate_weights_.Multiply({spare_ + RowAt(first), size_}, rows, dhidden);
    if (kind_ == kGruResetFirst) {
      candidate_weights_.Multiply({dsums + together_, width_}, rows, {spare_ + RowAt(first), size_});
      ForEachRow(first, rows, [&](int row) {
        if (!IsActive(done, row)) return;
        float* dmemory = spare_ + RowAt(row);
        const float* reset = in_.sums + GatesAt(done, row) + size_;
        MultiplyAdd(size_, hidden_ + RowAt(row), dmemory, reset, hidden_ + RowAt(row));
        Multiply(size_, dmemory, dmemory, Earlier(in_.states, in_.hidden, done, row));
        Backpropagate(layer_.recurrence.functions[0], size_, out_.gates + GatesAt(done, row) + size_, dmemory, reset);
      });
    }
    weights_.Multiply({dsums, width_}, rows, dhidden);
  }

  // Finishes the candidate's gradient, and leaves those of the three gates' values in more_.
  void LstmBack(int done, int row) const {
    const auto& [f, g, h] = layer_.recurrence.functions;
    const float* gates = in_.sums + GatesAt(done, row);
    const float* dstate = hidden_ + RowAt(row);
    float* dcell = cell_ + RowAt(row);
    float* dgates = more_ + (4 * RowAt(row));
    float* squashed = spare_ + RowAt(row);
    float* term = dgates + RowAt(3);
    Activate(h, size_, squashed, in_.memories + StateAt(done, row));
    Multiply(size_, dgates + size_, dstate, squashed);
    Multiply(size_, term, dstate, gates + size_);
    Backpropagate(h, size_, term, term, squashed);
    Map(size_, dcell, [](Float4 a, Float4 b) { return a + b; }, dcell, term);
    Multiply(size_, dgates, dcell, gates + RowAt(3));
    Multiply(size_, dgates + RowAt(2), dcell, Earlier(in_.memories, in_.cell, done, row));
    Multiply(size_, term, dcell, gates);
    Fade(dcell, gates + RowAt(2));
    Backpropagate(g, size_, out_.gates + GatesAt(done, row) + RowAt(3), term, gates + RowAt(3));
  }

  // With the reset gate last, it leaves the memory's gradient in spare_. Otherwise that gate's gradient is still to do.
  void GruBack(int done, int row) const {
    const auto& [f, g, h] = layer_.recurrence.functions;
    const float* gates = in_.sums + GatesAt(done, row);
    float* dsums = out_.gates + GatesAt(done, row);
    float* dstate = hidden_ + RowAt(row);
    float* dgates = more_ + (4 * RowAt(row));
    Map(
        size_, dgates, [](Float4 d, Float4 earlier, Float4 c) { return d * (earlier - c); }, dstate,
        Earlier(in_.states, in_.hidden, done, row), gates + together_);
    Map(size_, dgates + size_, [](Float4 d, Float4 z) { return d * (One() - z); }, dstate, gates);
    Backpropagate(g, size_, dsums + together_, dgates + size_, gates + together_);
    Fade(dstate, gates);
    if (kind_ == kGru) {
      Multiply(size_, spare_ + RowAt(row), dsums + together_, gates + size_);
      Multiply(size_, dgates + size_, dsums + together_, in_.memories + StateAt(done, row));
    }
    Backpropagate(f, kind_ == kGru ? together_ : size_, dsums, dgates, gates);
  }

  void Fade(float* gradient, const float* gate) const {
    Map(
        size_, gradient, [](Float4 d, Float4 kept) { return Drop(Abs(d) < Constant(kFaded), d) * kept; }, gradient,
        gate);
  }

  const RecurrentLayer& layer_;
  const RecurrentInputs& in_;
  const RecurrentOutputs& out_;
  const Recurrence::Cell kind_;
  const int size_;
  const int width_;
  // The columns of the gates that the state's first product gives: all but a GRU's candidate.
  const int together_;
  // [B, H] each, and [B, 4 H].
  float* const hidden_;
  float* const cell_;
  float* const spare_;
  float* const more_;
  const PackedMatrix weights_;
  const PackedMatrix candidate_weights_;
};

}  // namespace

int64_t RecurrentWorkspaceBytes(const RecurrentLayer& layer) {
  const int64_t padded = layer.size + kPanelWidth;
  const int64_t floats =
      (Loop::kPerUnit * int64_t{layer.batch} * layer.size) + (layer.recurrence.gates() * padded * padded);
  return floats * int64_t{sizeof(float)};
}

void Recur(const RecurrentLayer& layer, const RecurrentInputs& in, const RecurrentOutputs& out, float* workspace) {
  Loop(layer, in, out, workspace, /*backward=*/false).Forward();
}

void RecurBackward(const RecurrentLayer& layer, const RecurrentInputs& in, const RecurrentOutputs& out,
                   float* workspace) {
  Loop(layer, in, out, workspace, /*backward=*/true).Backward();
}

}  // namespace ontrain::kernels
