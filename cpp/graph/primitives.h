#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"

// The primitives that every model is lowered onto, and the contract between them and a backend.
//
// Unless a primitive says otherwise: operands are contiguous float32; outputs are contiguous; any tensor may be empty;
// an input marked ? may be absent; and an output after the first is absent when nothing reads it.
// "In place over x" means that the first output may be given x's memory.
// "Accumulates" means that the instruction may be told to add to its first output (Instruction::write).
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

  // CustomCall (x?...) -> (y...), a user's operator. Any types.
  kCustom,
  // CustomCall (x?..., y..., dy...) -> (dx for each wanted x).
  kCustomGradient,
};

const char* NameOf(Op op);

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
};

const char* NameOf(Function function);

struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  [[nodiscard]] bool unbounded() const { return *this == Bounds{}; }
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

  bool operator==(const IndexRange&) const = default;
};

struct RandomStream {
  // Tells the masks of one pass apart.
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

class CustomFunction;

struct CustomCall {
  std::shared_ptr<const CustomFunction> function;
  // For the gradient, by input.
  std::vector<bool> wanted;

  bool operator==(const CustomCall&) const = default;
};

using Attributes = std::variant<std::monostate, InputSlot, Tensor, Permutation, Region, Formula, Assembly, Reduction,
                                Axis, Ranking, ScatterMode, IndexRange, RandomStream, Bounds, Quantization, Window,
                                Convolution, Normalization, CustomCall>;

}  // namespace ontrain
