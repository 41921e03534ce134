#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"

// The primitives that every model is lowered onto, and the contract between them and a back end.
//
// Unless a primitive says otherwise: operands are contiguous float32; outputs are contiguous; any tensor may be empty;
// an input marked ? may be absent; and an output after the first is absent when nothing reads it.
// "In place over x" means that the first output may be given x's memory.
// "Accumulates" means that the instruction may be told to add to its first output (Instruction::write).
// "Updates" means that each output is one of the last inputs, in their order, changed where it lies.
namespace ontrain {

enum class Op : uint8_t {
  // Leaves and views. No instruction runs for them.
  kInput,      // InputSlot
  kConstant,   // Tensor
  kReshape,    // (x)
  kTranspose,  // Permutation (x)
  kBroadcast,  // (x), at x's rank
  kSlice,      // Region (x)
  kDetach,     // (x), through which no gradient passes

  // Formula (x...) -> (y...). Inputs have any types and strides, and the outputs' shape. Every output is present.
  // Any output may be given the memory of a contiguous input with elements of its size.
  kElementwise,
  // Assembly (piece...) -> y: zeros, plus each piece in its region. Any one type; pieces have any strides.
  kAssemble,
  // (x) -> y, a copy with any strides on both sides, y's never repeating an element. Accumulates.
  kStore,
  // (float16 or bfloat16 x) -> y. Gather's x may also be such halves, and so may a product's b of rank 2 with one dense
  // axis and several columns, unless the product accumulates.
  kWiden,

  // Reduction (x) -> y, over one run of axes, which y keeps with size 1. Any type. Max and min propagate NaN.
  kReduce,
  // Axis (x) -> y, the inclusive running sum. Any type.
  kCumulativeSum,
  // Ranking (x) -> int64 positions of the k largest or smallest along the last axis, best first. Any type.
  // Ties go to the earlier position, and NaN counts as the largest.
  kTopPositions,

  // Axis (x, int64 indices [n]) -> y, which is x with that axis n long. Any type. Indices count from the end when
  // negative, and fail with kInvalidArgument when out of range, here and in both scatters.
  kGather,
  // Axis (updates, int64 indices [n]) -> y: zeros plus the updates, added in order. kGather's adjoint. Accumulates.
  kScatterAdd,
  // ScatterMode (x [m, ...], int64 indices [n], updates [n, ...]) -> y, applied in order. Any type. In place over x.
  kScatter,
  // IndexRange (int64 indices) -> the same, checked and not negative.
  kCheckIndices,
  // RandomStream (int64 key [2]: seed, pass) -> bool y, each element false with probability `ratio`.
  kRandomMask,
  // RandomStream (int64 key [2]) -> y, uniform in [0, 1): RandomUniform of base/random.h at each position.
  kRandomUniform,

  // Bounds (a [..., m, k], b [..., k, n] or [k, n], addend? [..., m, n]) -> y [..., m, n] = clamp(a b + addend).
  // Inputs have any strides, zero included. When b has rank 2, a's leading axes and m are evenly spaced, as one axis.
  // In place over a contiguous addend. Accumulates, and then y has rank 2, either axis may be its dense one, and
  // there is neither addend nor clamp.
  kMatMul,
  // Quantization (a [m, k], uint8 weights [n, blocks, block_size * bits / 8], scales [n, blocks], zero_points?)
  // -> y [m, n] = a W', in MatMulNBits's layout; or, when transposed, (a [m, n], ...) -> y [m, k] = a W.
  // Zero points are packed uint8 [n, ceil(blocks * bits / 8)] or float32 [n, blocks]; absent, they are 2^(bits - 1).
  kQuantizedMatMul,

  // Images are channels-last with one to three spatial axes; filters keep ONNX's layout.
  // Convolution (x [N, in..., C], w [O, C / groups, kernel...], bias? [O]) -> y [N, out..., O], clamped.
  kConv,
  kConvInputGradient,   // Convolution (dy, w) -> dx
  kConvFilterGradient,  // Convolution (dy, x) -> dw. Accumulates.
  // Window (x [N, in..., C]) -> (y [N, out..., C], int32 positions of the first maxima, flat over in...).
  // NaN wins. A window that lies wholly in the padding gives -infinity at position -1.
  kMaxPool,
  kMaxPoolGradient,  // Window (dy, positions) -> dx
  kSumPool,          // Window (x) -> y
  kSumPoolGradient,  // Window (dy) -> dx

  // These work on rows, along the last axis. A row that is all -infinity has probability zero everywhere.
  kSoftmax,          // (x) -> y. In place over x.
  kLogSoftmax,       // (x) -> y. In place over x.
  kSoftmaxGradient,  // (dy, y) -> dx. In place over dy.
  // (logits [R, C], int64 labels [R] in range, weights [R]) -> (gradient [R, C], loss [R]), where a row's loss is
  // -weight * log softmax[label]. A row of weight 0 gives zeros whatever its logits. In place over logits.
  kCrossEntropy,
  // Normalization (x [..., C], scale [C], bias? [C]) -> (y, mean [..., 1], inverse_deviation [..., 1]).
  kLayerNorm,
  // Normalization (dy, x, scale, mean, inverse_deviation) -> (dx, dscale, dbias). In place over dy.
  kLayerNormGradient,
  // Normalization (x [..., C], scale [C], bias [C]) -> (y clamped, mean [C], biased variance [C]), over all rows.
  kBatchNorm,
  // Normalization (dy, x, scale, bias, mean, variance) -> (dx, dscale, dbias). dy counts as zero where the
  // forward result, computed again from x, is not strictly inside the bounds. In place over dy.
  kBatchNormGradient,

  // RandomStream (q [B, H, S, D], k [B, G, T, D], v [B, G, T, E], bias? [B or 1, H or 1, S or 1, T], int64 cuts?,
  // int64 key? [2], replaced?) -> (y [B, H, S, E], shifts, factors [B, H, S, 1]). y = p v, where p = softmax(q k' +
  // bias) = exp(q k' + bias - shifts) * factors. H / G heads in a row share their keys and values. Nothing is empty, or
  // wider than kWidestAttention. `replaced` is laid out as the bias: where it is not 0, the score is the bias alone.
  // With cuts [B or 1, H or 1, S, 2], the bias has four rows, and key t takes row (t >= cut 0) + 2 (t >= cut 1).
  // With a key, p goes through dropout with the kRandomMask of its shape.
  kAttention,
  // RandomStream (those seven, shifts, factors, dy, the sums of dy * y [B, H, S, 1]) -> (dq, dk, dv), each for all
  // H heads.
  kAttentionGradient,

  // Recurrence (sums [T, B, G H], w [G H, H], hidden [B, H], an LSTM's cell? [B, H], a kGru's candidate bias? [H],
  // int64 lengths? [B]) -> (gates [T, B, G H], states [T, B, H], memories [T, B, H], the last cell [B, H]), for G gates
  // in ONNX's order. The sums are all that reaches the gates beside the state. A memory is an LSTM's cell, or what a
  // GRU has between its reset gate and its candidate's weights. Past its length a row keeps its state.
  // Nothing is empty. Only the states and the last cell pass a gradient on. In place over the sums.
  kRecurrent,
  // Recurrence (gates, the other five inputs, a GRU's states?, memories? unless the reset gate comes first, dstates?,
  // the last cell's gradient?) -> (dsums, dhidden, dcell). In place over the gates.
  kRecurrentGradient,

  // Clipping (g...) -> (factor [], flags [n]), for n tensors. The factor is what scales their joint L2 norm down to
  // max_norm, and 1 without a max_norm. A tensor's flag is 0 if all its elements are finite, and else NaN.
  kClipFactor,
  // FiniteCheck (x [n], y) -> a copy of y. Fails with kNonFinite, naming the first element of x that is not finite.
  kCheckFinite,
  // (factor [], coefficients [n, 8], g for each of n tensors, (w, m, v) for each) -> (w, m, v) for each. Updates.
  // A row of coefficients is an AdamCoefficients, and the formula is the decomposition in graph/updates.cpp.
  kAdamUpdate,
  // Momentum (factor [], coefficients [n, 3], g for each, (w, velocity if any) for each) -> the same for each. Updates.
  // A row of coefficients is an SgdCoefficients.
  kSgdUpdate,

  // CustomCall (x?...) -> (y...), a user's operator. Any types.
  kCustom,
  // CustomCall (x?..., y..., dy...) -> (dx for each wanted x).
  kCustomGradient,

  // Not a primitive: their number.
  kCount,
};

// What the graph and the compiler know of a primitive. The constructor makes each row state all of it.
struct PrimitiveTraits {
  enum Kind : uint8_t {
    kLeaf,
    kView,
    // Every back end runs it.
    kBasic,
    // It has a Decompose<op> into basic primitives: its test oracle, and what a back end that lacks it runs.
    kFused,
  };
  // Whether it has a Gradient<op>, its vector-Jacobian product (VJP).
  enum Derivative : uint8_t { kNoVjp, kVjp };
  // Which input's memory the result may take, as the contracts above say.
  enum InPlace : uint8_t { kApart, kOverFirst, kOverThird, kOverAny, kUpdates };
  // What it can add its result to: a contiguous tensor, or a matrix that is dense in either order.
  enum Accumulation : uint8_t { kSets, kAddsDense, kAddsMatrix };
  // Whether a clamp of its result can become the Bounds in its attributes.
  enum Epilogue : uint8_t { kPlain, kClamps };
  // What it reads for each element of its result: one term, a row of its first input, a filter, a window, or an equal
  // share of its first input.
  enum Cost : uint8_t { kOne, kRow, kFilter, kWindow, kShare };
  // Whether `recompute` runs it again rather than keeping its result. kIfCheap goes by its cost and its shapes.
  enum Recomputation : uint8_t { kKept, kIfCheap, kRedone };

  constexpr PrimitiveTraits(Op op, const char* name, Kind kind, Derivative derivative, InPlace in_place,
                            Accumulation accumulation, Epilogue epilogue, Cost cost, Recomputation recomputation)
      : op(op),
        name(name),
        kind(kind),
        derivative(derivative),
        in_place(in_place),
        accumulation(accumulation),
        epilogue(epilogue),
        cost(cost),
        recomputation(recomputation) {}

  Op op;
  const char* name;
  Kind kind;
  Derivative derivative;
  InPlace in_place;
  Accumulation accumulation;
  Epilogue epilogue;
  Cost cost;
  Recomputation recomputation;
};

// A primitive without a row does not compile, and one without the rules that its row promises does not link.
inline constexpr auto kPrimitives = [] {
  using enum Op;
  using enum PrimitiveTraits::Kind;
  using enum PrimitiveTraits::Derivative;
  using enum PrimitiveTraits::InPlace;
  using enum PrimitiveTraits::Accumulation;
  using enum PrimitiveTraits::Epilogue;
  using enum PrimitiveTraits::Cost;
  using enum PrimitiveTraits::Recomputation;
  // clang-format off
  return std::array<PrimitiveTraits, static_cast<size_t>(kCount)>{{
    {kInput,              "Input",              kLeaf,  kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kConstant,           "Constant",           kLeaf,  kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kReshape,            "Reshape",            kView,  kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kTranspose,          "Transpose",          kView,  kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kBroadcast,          "Broadcast",          kView,  kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kSlice,              "Slice",              kView,  kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kDetach,             "Detach",             kView,  kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kElementwise,        "Elementwise",        kBasic, kVjp,   kOverAny,   kSets,       kPlain,  kOne,    kRedone},
    {kAssemble,           "Assemble",           kBasic, kVjp,   kApart,     kSets,       kPlain,  kOne,    kRedone},
    {kStore,              "Store",              kBasic, kNoVjp, kApart,     kAddsDense,  kPlain,  kOne,    kKept},
    {kWiden,              "Widen",              kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kRedone},
    {kReduce,             "Reduce",             kBasic, kVjp,   kApart,     kSets,       kPlain,  kShare,  kKept},
    {kCumulativeSum,      "CumulativeSum",      kBasic, kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kTopPositions,       "TopPositions",       kBasic, kNoVjp, kApart,     kSets,       kPlain,  kShare,  kKept},
    {kGather,             "Gather",             kBasic, kVjp,   kApart,     kSets,       kPlain,  kOne,    kRedone},
    {kScatterAdd,         "ScatterAdd",         kBasic, kVjp,   kApart,     kAddsDense,  kPlain,  kOne,    kKept},
    {kScatter,            "Scatter",            kBasic, kVjp,   kOverFirst, kSets,       kPlain,  kOne,    kKept},
    {kCheckIndices,       "CheckIndices",       kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kRandomMask,         "RandomMask",         kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kRedone},
    {kRandomUniform,      "RandomUniform",      kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kRedone},
    {kMatMul,             "MatMul",             kBasic, kVjp,   kOverThird, kAddsMatrix, kClamps, kRow,    kIfCheap},
    {kQuantizedMatMul,    "QuantizedMatMul",    kBasic, kVjp,   kApart,     kSets,       kPlain,  kRow,    kIfCheap},
    {kConv,               "Conv",               kBasic, kVjp,   kApart,     kSets,       kClamps, kFilter, kIfCheap},
    {kConvInputGradient,  "ConvInputGradient",  kBasic, kVjp,   kApart,     kSets,       kPlain,  kFilter, kKept},
    {kConvFilterGradient, "ConvFilterGradient", kBasic, kNoVjp, kApart,     kAddsDense,  kPlain,  kOne,    kKept},
    {kMaxPool,            "MaxPool",            kBasic, kVjp,   kApart,     kSets,       kPlain,  kWindow, kKept},
    {kMaxPoolGradient,    "MaxPoolGradient",    kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kSumPool,            "SumPool",            kBasic, kVjp,   kApart,     kSets,       kPlain,  kWindow, kKept},
    {kSumPoolGradient,    "SumPoolGradient",    kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kSoftmax,            "Softmax",            kFused, kVjp,   kOverFirst, kSets,       kPlain,  kOne,    kRedone},
    {kLogSoftmax,         "LogSoftmax",         kFused, kVjp,   kOverFirst, kSets,       kPlain,  kOne,    kKept},
    {kSoftmaxGradient,    "SoftmaxGradient",    kFused, kNoVjp, kOverFirst, kSets,       kPlain,  kOne,    kKept},
    {kCrossEntropy,       "CrossEntropy",       kFused, kVjp,   kOverFirst, kSets,       kPlain,  kOne,    kKept},
    {kLayerNorm,          "LayerNorm",          kFused, kVjp,   kApart,     kSets,       kPlain,  kOne,    kRedone},
    {kLayerNormGradient,  "LayerNormGradient",  kFused, kNoVjp, kOverFirst, kSets,       kPlain,  kOne,    kKept},
    {kBatchNorm,          "BatchNorm",          kFused, kVjp,   kApart,     kSets,       kClamps, kOne,    kRedone},
    {kBatchNormGradient,  "BatchNormGradient",  kFused, kNoVjp, kOverFirst, kSets,       kPlain,  kOne,    kKept},
    {kAttention,          "Attention",          kFused, kVjp,   kApart,     kSets,       kPlain,  kFilter, kRedone},
    {kAttentionGradient,  "AttentionGradient",  kFused, kNoVjp, kApart,     kSets,       kPlain,  kFilter, kKept},
    {kRecurrent,          "Recurrent",          kFused, kVjp,   kOverFirst, kSets,       kPlain,  kFilter, kKept},
    {kRecurrentGradient,  "RecurrentGradient",  kFused, kNoVjp, kOverFirst, kSets,       kPlain,  kFilter, kKept},
    {kClipFactor,         "ClipFactor",         kFused, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kCheckFinite,        "CheckFinite",        kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
    {kAdamUpdate,         "AdamUpdate",         kFused, kNoVjp, kUpdates,   kSets,       kPlain,  kOne,    kKept},
    {kSgdUpdate,          "SgdUpdate",          kFused, kNoVjp, kUpdates,   kSets,       kPlain,  kOne,    kKept},
    {kCustom,             "Custom",             kBasic, kVjp,   kApart,     kSets,       kPlain,  kOne,    kKept},
    {kCustomGradient,     "CustomGradient",     kBasic, kNoVjp, kApart,     kSets,       kPlain,  kOne,    kKept},
  }};
  // clang-format on
}();

// Whether each row of a table is at the index of its enumerator.
template <typename Row, size_t kSize, typename Key>
constexpr bool IsInOrder(const std::array<Row, kSize>& table, Key Row::* key) {
  for (size_t i = 0; i < kSize; ++i) {
    if (static_cast<size_t>(table[i].*key) != i) return false;
  }
  return true;
}
static_assert(IsInOrder(kPrimitives, &PrimitiveTraits::op));

constexpr const PrimitiveTraits& TraitsOf(Op op) { return kPrimitives[static_cast<size_t>(op)]; }
constexpr const char* NameOf(Op op) { return TraitsOf(op).name; }

// Calls visit.operator()<op>(), to reach a rule that is defined for each primitive.
template <size_t kIndex = 0, typename Visitor>
auto VisitOp(Op op, const Visitor& visit) {
  if constexpr (kIndex + 1 < kPrimitives.size()) {
    if (static_cast<size_t>(op) != kIndex) return VisitOp<kIndex + 1>(op, visit);
  }
  return visit.template operator()<static_cast<Op>(kIndex)>();
}

// What an elementwise step computes. Operands have one type, which is also the result's, unless stated.
// Integer arithmetic wraps, integer division truncates, and by zero it gives zero.
enum class Function : uint8_t {
  // Any type.
  kCast,  // To the step's type; to the same type, a copy. Floats truncate (SaturateToInt64); bool is "not zero".
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,  // With the dividend's sign, as fmod.
  kPower,
  kMaximum,  // Propagates NaN. On bool, "or".
  kMinimum,  // Propagates NaN. On bool, "and".
  kNegate,
  kAbs,
  kSign,
  kEqual,      // Gives bool.
  kLess,       // Gives bool.
  kLessEqual,  // Gives bool.
  kSelect,     // (bool condition, if true, if false)
  // float32 only.
  kExp,
  kLog,
  kSqrt,
  kSin,
  kCos,
  kTan,
  kAtan,
  kTanh,
  kErf,
  kFloor,
  kCeil,
  kRound,  // Halves go to even.
  kSigmoid,
  kSoftplus,
  kSilu,
  kGelu,
  kGeluTanh,
  kClamp,             // To the step's bounds. Propagates NaN.
  kSiluGradient,      // (dy, x)
  kGeluGradient,      // (dy, x)
  kGeluTanhGradient,  // (dy, x)
  kClampGradient,     // (dy, y): zero where y <= low or y >= high, else dy.

  // Not a function: their number.
  kCount,
};

struct FunctionTraits {
  Function function;
  const char* name;
  bool float_only;
  // In additions, roughly.
  int cost;
};

const FunctionTraits& TraitsOf(Function function);
inline const char* NameOf(Function function) { return TraitsOf(function).name; }

// Whether it gives bool, whatever the type of its operands.
constexpr bool IsComparison(Function function) {
  return function == Function::kEqual || function == Function::kLess || function == Function::kLessEqual;
}

struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  // Whether a clamp's gradient passes on the bounds themselves, as torch.clamp's does. No kernel reads it.
  bool inclusive = false;

  [[nodiscard]] bool unbounded() const { return low == Bounds{}.low && high == Bounds{}.high; }
  bool operator==(const Bounds&) const = default;
};

// A straight-line program. Its registers are the instruction's inputs, followed by one for each step.
struct Formula {
  // The most inputs, steps and results together.
  static constexpr int kMaxSize = 32;

  struct Step {
    Function function = Function::kCast;
    DataType type = DataType::kFloat32;
    // Registers; -1 past the function's last operand.
    std::array<int, 3> operands = {-1, -1, -1};
    Bounds bounds;

    bool operator==(const Step&) const = default;
  };

  std::vector<Step> steps;
  // The register of each output, always a step's, and no two the same.
  std::vector<int> results;

  bool operator==(const Formula&) const = default;
};

// Names a tensor that is supplied on each run.
struct InputSlot {
  int index = 0;

  bool operator==(const InputSlot&) const = default;
};

struct Permutation {
  Shape axes;

  bool operator==(const Permutation&) const = default;
};

// For each axis, the elements start, start + step, ...; a step may be negative. The tensor gives their number.
struct Region {
  Shape starts;
  Shape steps;

  bool operator==(const Region&) const = default;
};

struct Assembly {
  std::vector<Region> regions;
  // The regions cover the output exactly once, so that copying the pieces is enough.
  bool tiled = false;

  bool operator==(const Assembly&) const = default;
};

enum class Reducer : uint8_t { kSum, kProduct, kMax, kMin };

struct Reduction {
  Reducer reducer = Reducer::kSum;
  int begin_axis = 0;
  int end_axis = 0;

  bool operator==(const Reduction&) const = default;
};

struct Axis {
  int axis = 0;
  // kGather only: as in IndexRange.
  std::string advice{};

  bool operator==(const Axis&) const = default;
};

struct Ranking {
  bool largest = true;

  bool operator==(const Ranking&) const = default;
};

enum class ScatterMode : uint8_t { kReplace, kAdd, kMultiply, kMax, kMin };

struct IndexRange {
  int64_t size = 0;
  // Whether -size ... -1 count from the end.
  bool wraps = true;
  // What an error calls an index, such as "label".
  std::string noun;
  // What the error adds about an index that is too large.
  std::string advice{};

  bool operator==(const IndexRange&) const = default;
};

struct RandomStream {
  // Tells the draws of one pass apart.
  uint64_t stream = 0;
  float ratio = 0;

  bool operator==(const RandomStream&) const = default;
};

struct Quantization {
  int bits = 4;
  int block_size = 32;
  bool transposed = false;

  bool operator==(const Quantization&) const = default;
};

// For each spatial axis, output i reads inputs i * stride - padding + j * dilation, for j < kernel, where they exist.
// The padding after an axis follows from the tensors' shapes. Padding may be negative.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape padding;

  bool operator==(const Window&) const = default;
};

struct Convolution {
  Window window;
  int64_t groups = 1;
  Bounds bounds;

  bool operator==(const Convolution&) const = default;
};

struct Normalization {
  float epsilon = 0;
  // False for RMS normalisation, whose mean is zero. Layer normalisation only.
  bool centered = true;
  // Batch normalisation only.
  Bounds bounds;

  bool operator==(const Normalization&) const = default;
};

// The inputs of kAttentionGradient, which begin with those of kAttention.
struct AttentionInput {
  enum Position : uint8_t { kQ, kK, kV, kBias, kCuts, kKey, kReplaced, kShifts, kFactors, kDy, kMeans };
};

inline constexpr int kWidestAttention = 256;
// A bias this low swallows any score, and leaves its key no probability beside one that is not hidden.
inline constexpr float kHiddenScore = -1e30F;

// The inputs of kRecurrentGradient, which begin with those of kRecurrent but have the gates in place of the sums.
struct RecurrentInput {
  enum Position : uint8_t { kSums, kW, kHidden, kCell, kResetBias, kLengths, kStates, kMemories, kDStates, kDCell };
};

// An activation whose slope follows from its result.
struct GateFunction {
  enum Kind : uint8_t { kSigmoid, kTanh, kLinear };

  Kind kind = kSigmoid;
  // kLinear is alpha * x + beta, clamped.
  float alpha = 1;
  float beta = 0;
  Bounds bounds{};

  bool operator==(const GateFunction&) const = default;
};

struct Recurrence {
  // kGru multiplies by its candidate's weights before the reset gate, as PyTorch's does.
  enum class Cell : uint8_t { kRnn, kGru, kGruResetFirst, kLstm };

  Cell cell = Cell::kRnn;
  // From the last step to the first.
  bool reverse = false;
  // Of the gates, the candidate and an LSTM's cell.
  std::array<GateFunction, 3> functions{};

  [[nodiscard]] int gates() const {
    if (cell == Cell::kRnn) return 1;
    return cell == Cell::kLstm ? 4 : 3;
  }
  bool operator==(const Recurrence&) const = default;
};

// As in torch.nn.utils.clip_grad_norm_.
inline constexpr double kClippingEpsilon = 1e-6;
// A smaller moment becomes zero. The margin keeps the next step's products with it from being subnormal.
inline constexpr float kTinyMoment = std::numeric_limits<float>::min() * 16;

struct Clipping {
  std::optional<double> max_norm;

  bool operator==(const Clipping&) const = default;
};

// The error's message is a subject and then the verdict.
struct FiniteCheck {
  // What each element stands for.
  std::vector<std::string> subjects;
  std::string verdict;

  bool operator==(const FiniteCheck&) const = default;
};

struct Momentum {
  bool nesterov = false;

  bool operator==(const Momentum&) const = default;
};

// One step's numbers for one tensor. The host works them out in double precision, bias correction included.
struct AdamCoefficients {
  // Each moment becomes beta * moment + gain * (g or its square).
  float beta1, gain1, beta2, gain2;
  // The weights become kept * w - rate * m / (sqrt(v) + epsilon).
  float kept, rate, epsilon;
  // This times the weights is added to the gradient first.
  float penalty;
};

struct SgdCoefficients {
  float rate, momentum, penalty;
};

class CustomFunction;

struct CustomCall {
  std::shared_ptr<const CustomFunction> function;
  // For the gradient, by input.
  std::vector<bool> wanted;

  bool operator==(const CustomCall&) const = default;
};

using Attributes = std::variant<std::monostate, InputSlot, Tensor, Permutation, Region, Formula, Assembly, Reduction,
                                Axis, Ranking, ScatterMode, IndexRange, RandomStream, Bounds, Quantization, Window,
                                Convolution, Normalization, Recurrence, Clipping, FiniteCheck, Momentum, CustomCall>;

}  // namespace ontrain
