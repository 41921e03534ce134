#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

// Builds graphs. Each function checks its operands (kInvalidArgument), takes them in any layout, counts negative axes
// from the end, and is differentiable in every float operand unless it says otherwise.
namespace ontrain {

// The outputs of a primitive that has no function of its own below. It takes its operands as primitives.h lists them,
// and is defined in the file of its family.
template <Op kOp>
std::vector<Value> Build(Attributes attributes, std::vector<Value> inputs);

// Views: these copy nothing, except for a reshape that strides cannot express.

Value Reshape(Value x, const Shape& shape);
Value Transpose(Value x, const Shape& permutation);
Value SwapAxes(Value x, int64_t a, int64_t b);
// With its last two axes swapped.
Value Transposed(Value x);
Value MoveAxis(Value x, int64_t from, int64_t to);
Value Unsqueeze(Value x, int64_t axis);
Value Squeeze(Value x, int64_t axis);
Value BroadcastTo(Value x, const Shape& shape);
// `count` elements along one axis: start, start + step, ... They must all exist.
Value Slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Value Slice(Value x, const Region& region, const Shape& shape);
// One position along an axis, without that axis.
Value Pick(Value x, int64_t axis, int64_t position);
Value Flip(Value x, int64_t axis);
// x, as a constant to differentiation.
Value Detach(Value x);
// x, copied unless its elements are dense and in order.
Value Contiguous(Value x);
// [N, C, spatial...] to [N, spatial..., C] and back. Operations between the two keep the order in memory.
Value ChannelsLast(Value x);
Value ChannelsFirst(Value x);
// x's axes from the outermost in memory to the innermost.
Shape MemoryOrder(Value x);

// Constants.

// One number in every element, stored once.
Value Full(Graph& graph, DataType type, const Shape& shape, double value);
Value FullLike(Value x, double value);
// int64 0, 1, ..., count - 1.
Value Arange(Graph& graph, int64_t count);
// The number in every element of x, if x is a constant stored once.
std::optional<double> UniformValue(Value x);

// Elementwise, with broadcasting. Operands have one type; a plain number takes that of the other operand.

Value Apply(Function function, std::vector<Value> operands, Bounds bounds = {});
Value Cast(Value x, DataType type);
// Halves as float32, through which no gradient passes. Any other x is itself.
Value Widen(Value x);
Value Select(Value condition, Value if_true, Value if_false);
// The gradient is zero beyond the bounds, and on them unless they are inclusive.
Value Clamp(Value x, Bounds bounds);
Value Power(Value x, Value exponent);
// The function that computes x, if one does.
std::optional<Function> FunctionOf(Value x);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator+(double a, Value b);
Value operator-(double a, Value b);
Value operator*(double a, Value b);
Value operator/(double a, Value b);
Value operator-(Value x);

// Ties share the gradient evenly.
Value Maximum(Value a, Value b);
Value Minimum(Value a, Value b);
Value Equal(Value a, Value b);
Value Less(Value a, Value b);
Value LessEqual(Value a, Value b);
Value Not(Value x);
Value And(Value a, Value b);
Value Or(Value a, Value b);
Value Abs(Value x);
Value Exp(Value x);
Value Log(Value x);
Value Sqrt(Value x);
Value Tanh(Value x);
Value Sigmoid(Value x);
Value Softplus(Value x);
Value Relu(Value x);

// Reductions. Empty `axes` reduce nothing.

Value Reduce(Reducer reducer, Value x, const Shape& axes, bool keep_axes);
Value Sum(Value x, const Shape& axes, bool keep_axes);
Value Mean(Value x, const Shape& axes, bool keep_axes);
// Of rank 0.
Value SumAll(Value x);
// Undoes a broadcast from `shape`, by summing.
Value SumTo(Value x, const Shape& shape);
Value CumulativeSum(Value x, int64_t axis);
// int64 positions of the k largest or smallest along an axis, best first and earlier first. Not differentiable.
Value TopPositions(Value x, int64_t axis, int64_t k, bool largest);

// Joining and indexing. Indices have any integer type, count from the end when negative, and are checked on each run.

Value Concat(const std::vector<Value>& pieces, int64_t axis);
// Along a new axis.
Value Stack(std::vector<Value> pieces, int64_t axis);
// Zeros before and after each axis. Negative amounts crop.
Value PadWithZeros(Value x, const Shape& before, const Shape& after);
// Zeros of `shape`, plus each piece in its region.
Value Assemble(const std::vector<Value>& pieces, std::vector<Region> regions, const Shape& shape);
// As ONNX's Gather: the indices' axes take the place of `axis`. `advice` is as in IndexRange.
Value Gather(Value x, Value indices, int64_t axis, std::string advice = {});
// The adjoint of Gather with indices of rank 1: zeros with `size` along the axis, plus the updates.
Value ScatterAdd(Value updates, Value indices, int64_t axis, int64_t size);
// x [m, ...] with updates [n, ...] applied in order to the rows indices [n].
Value Scatter(Value x, Value indices, Value updates, ScatterMode mode);
// The indices as int64 in [0, size). One outside the range fails the run.
Value CheckIndices(Value indices, IndexRange range);

// Products.

// As NumPy's matmul, on float32.
Value MatMul(Value a, Value b);
// a [..., k] times the transpose of a frozen matrix [n, k] in MatMulNBits's layout (see Op::kQuantizedMatMul).
// With `transposed`, a [..., n] times that matrix, whose rows then have `depth` = k elements. Differentiable in a.
Value QuantizedMatMul(Value a, Value weights, Value scales, Value zero_points, Quantization format, int64_t depth);

// Convolution and pooling, on channels-last images with one to three spatial axes.

// `bias` may be null. `extent` is the output's spatial shape.
Value Conv(Value x, Value filter, Value bias, const Window& window, int64_t groups, const Shape& extent);
// The adjoint of Conv in x, which is the transposed convolution. `extent` is the spatial shape of Conv's x.
Value ConvInputGradient(Value dy, Value filter, const Window& window, int64_t groups, const Shape& extent);
struct Pooled {
  Value values;
  // int32, flat over the input's spatial axes.
  Value positions;
};
Pooled MaxPool(Value x, const Window& window, const Shape& extent);
Value SumPool(Value x, const Window& window, const Shape& extent);

// Fused layers.

Value Softmax(Value x, int64_t axis);
Value LogSoftmax(Value x, int64_t axis);
// Over the last axis. `scale` and `bias` are [C] or null. Without `centered` it is RMS normalisation.
Value LayerNorm(Value x, Value scale, Value bias, float epsilon, bool centered);
// softmax(q k' + bias) v, in memory that is linear in the length: see Op::kAttention. `bias` may be null, and
// so may `kept`, a RandomMask for the dropout of the probabilities. It is drawn anew, and never whole.
// Where `replaced`, if given, is not 0, the bias takes the place of the product, as after PyTorch's masked_fill.
Value FusedAttention(Value q, Value k, Value v, Value bias, Value kept = {}, Value replaced = {});
// Whether that takes queries and values of these sizes, and is better for them than its parts.
bool IsAttentionWorthFusing(Value q, Value v);
// rows [B, H, S, n] times matrices [B, G, n, m]. The heads of a group are more rows of one product.
Value MatMulByGroup(Value rows, Value matrices);
struct BatchNormed {
  Value y;
  // The batch's statistics, through which no gradient passes. The variance is the biased one.
  Value mean;
  Value variance;
};
// With batch statistics over all axes but the last.
BatchNormed BatchNorm(Value x, Value scale, Value bias, float epsilon);
struct CrossEntropyRows {
  // [R]: -weight * log softmax(logits)[label]. Differentiable in the logits.
  Value loss;
  // [R, C]: the gradient of the sum of `loss`. It takes over the logits' memory, if nothing else reads them.
  Value gradient;
};
CrossEntropyRows CrossEntropy(Value logits, Value labels, Value weights);
// Bool, false with probability `ratio`. It depends on key (int64 [2]: seed and pass), stream and position alone.
Value RandomMask(Value key, uint64_t stream, const Shape& shape, float ratio);
// Uniform in [0, 1). It depends on the same things.
Value UniformNoise(Value key, uint64_t stream, const Shape& shape);
// x where the mask is true, scaled to keep its mean, and zero elsewhere.
Value Dropout(Value x, Value mask, float ratio);

}  // namespace ontrain
