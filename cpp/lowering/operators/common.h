#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/function_ref.h"
#include "graph/ops.h"
#include "lowering/call.h"
#include "lowering/operators/families.h"

// The attributes of a sliding window. A macro, so that it joins the literals beside it.
#define ONTRAIN_WINDOW "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations kernel_shape pads strides "

// What several families of operators build with.
namespace ontrain::lowering {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Fails with kInvalidArgument unless the condition holds.
template <typename... Parts>
void Check(bool condition, const Parts&... parts) {
  if (!condition) Fail(ErrorCode::kInvalidArgument, parts...);
}

// Axes counted from the front. Fails where one repeats.
Shape NormalizeAxes(const Shape& axes, int rank);
// begin, begin + 1, ..., end - 1.
Shape AxesBetween(int begin, int end);
// Dimensions [begin, end) of a shape.
Shape Dimensions(const Shape& shape, int begin, int end);
Shape Joined(Shape front, const Shape& back);

// x with axes [begin, end) as one.
Value MergeAxes(Value x, int begin, int end);
// x with one axis cut into `outer` equal parts: [..., outer, size / outer, ...].
Value SplitAxis(Value x, int axis, int64_t outer);
// The elements of `list` along one axis of a tensor of this rank, whose other axes are 1.
Value AlongAxis(Value list, int axis, int rank);
// x + addend, where the addend may be null but may not make the result larger.
Value AddOptional(Value x, Value addend);

Value ToFloat(Value x);
Value ToInt64(Value x);
// A number of x's type, with rank 0.
Value ScalarLike(Value x, double number);
// The number in a constant of one element.
std::optional<float> ConstantNumber(Value x);
// For a divisor: x with 1 in place of each zero.
Value OneIfZero(Value x);
// The p-th root of a sum of squares, or of powers of absolute values. Its gradient at zero is zero.
Value RootOfNorm(Value x, double p);

// Constant lists, filled from a function of the position.
Value TabulateInts(Graph& graph, int64_t count, FunctionRef<int64_t(int64_t)> element);
Value TabulateFloats(Graph& graph, int64_t count, FunctionRef<double(int64_t)> element);

// As ONNX's GatherElements.
Value GatherElements(Value x, Value indices, int axis);

using NextParameter = FunctionRef<std::optional<float>()>;

// An activation under its ONNX name, as recurrent and fused operators name theirs. Takes the parameters that it has
// from `alpha` and `beta`, which may give none for the default.
struct Activation {
  static Activation Named(std::string_view name, NextParameter alpha, NextParameter beta);

  Value operator()(Value x) const { return apply(x, alpha, beta); }

  Value (*apply)(Value x, float alpha, float beta) = nullptr;
  float alpha = 0;
  float beta = 0;
  // As ONNX spells it.
  std::string_view name{};
};

}  // namespace ontrain::lowering
