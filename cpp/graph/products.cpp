#include "base/error.h"
#include "graph/checks.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// All axes but the last, as one.
Value AsRows(Value x) { return Reshape(x, {Product(x.shape(), 0, x.rank() - 1), x.dim(-1)}); }

Shape WithMatrix(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Shape BatchOf(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

Value EmitMatMul(Value a, Value b) {
  const Shape shape = WithMatrix(BatchOf(a), a.dim(-2), b.dim(-1));
  return a.graph().Add(Op::kMatMul, Bounds{}, {a, b, Value()}, {{DataType::kFloat32, shape}}).outputs[0];
}

// Of operands with at least two axes.
Value MatrixProduct(Value a, Value b) {
  const Shape batch = BroadcastShapes(BatchOf(a), BatchOf(b));
  if (ElementCount(BatchOf(b)) != 1) {
    return EmitMatMul(BroadcastTo(a, WithMatrix(batch, a.dim(-2), a.dim(-1))),
                      BroadcastTo(b, WithMatrix(batch, b.dim(-2), b.dim(-1))));
  }
  // One matrix serves all the rows of the batch.
  const Value product = EmitMatMul(AsRows(a), Reshape(b, {b.dim(-2), b.dim(-1)}));
  return Reshape(product, WithMatrix(batch, a.dim(-2), b.dim(-1)));
}

// a b, with the same axis dense as in `like`, so that the views between `like` and its data need no copy.
Value ProductLaidOutLike(Value like, Value a, Value b) {
  const bool by_columns = like.dim(-2) > 1 && like.strides()[like.rank() - 2] == 1 && like.strides().back() > 1;
  return by_columns ? Transposed(MatMul(Transposed(b), Transposed(a))) : MatMul(a, b);
}

void RequireQuantizedLayout(Value weights, Value zero_points, const Quantization& format, int64_t blocks) {
  const int64_t rows = weights.dim(0);
  if (weights.type() != DataType::kUint8) Fail(ErrorCode::kInvalidArgument, "Quantized weights must be uint8.");
  RequireShape(weights, {rows, blocks, int64_t{format.block_size} * format.bits / 8}, "The quantized weights");
  if (!zero_points) return;
  if (!zero_points.is_float() && zero_points.type() != DataType::kUint8) {
    Fail(ErrorCode::kInvalidArgument, "Zero points must be uint8 or float32.");
  }
  const int64_t per_row = zero_points.is_float() ? blocks : DivideRoundingUp(blocks * format.bits, 8);
  RequireShape(zero_points, {rows, per_row}, "The zero points");
}

}  // namespace

Value MatMul(Value a, Value b) {
  RequireFloat(a, "The operands of a matrix product");
  RequireSameType(a, b);
  if (a.rank() == 0 || b.rank() == 0 || a.dim(-1) != b.dim(b.rank() == 1 ? 0 : -2)) {
    Fail(ErrorCode::kInvalidArgument, "The shapes ", a.shape(), " and ", b.shape(), " do not multiply.");
  }
  Value product = MatrixProduct(a.rank() == 1 ? Unsqueeze(a, 0) : a, b.rank() == 1 ? Unsqueeze(b, 1) : b);
  if (a.rank() == 1) product = Squeeze(product, -2);
  return b.rank() == 1 ? Squeeze(product, -1) : product;
}

Value QuantizedMatMul(Value a, Value weights, Value scales, Value zero_points, Quantization format, int64_t depth) {
  const bool known_bits = format.bits == 2 || format.bits == 4 || format.bits == 8;
  if (!known_bits || format.block_size < 16 || (format.block_size & (format.block_size - 1)) != 0) {
    Fail(ErrorCode::kUnsupported, "Weights of ", format.bits, " bits in blocks of ", format.block_size,
         " are not supported: use 2, 4 or 8 bits, and a power of two from 16.");
  }
  const int64_t rows = weights.dim(0);
  const int64_t blocks = DivideRoundingUp(ElementCount({depth}), format.block_size);
  RequireQuantizedLayout(weights, zero_points, format, blocks);
  const Value matrix = AsRows(a);
  const std::vector<Value> inputs = {
      DenseFloats(matrix, {matrix.dim(0), format.transposed ? rows : depth}, "The input"), Contiguous(weights),
      DenseFloats(scales, {rows, blocks}, "The scales"), zero_points ? Contiguous(zero_points) : Value()};
  Shape shape = a.shape();
  shape.back() = format.transposed ? depth : rows;
  const Node& node =
      a.graph().Add(Op::kQuantizedMatMul, format, inputs, {{DataType::kFloat32, {matrix.dim(0), shape.back()}}});
  return Reshape(node.outputs[0], shape);
}

template <>
Value Gradient<Op::kMatMul>(const GradientQuery& query) {
  const Value a = query.x(0);
  const Value b = query.x(1);
  return query.input == 0 ? ProductLaidOutLike(a, query.dy(), Transposed(b))
                          : ProductLaidOutLike(b, Transposed(a), query.dy());
}

template <>
Value Gradient<Op::kQuantizedMatMul>(const GradientQuery& query) {
  if (query.input != 0) Fail(ErrorCode::kUnsupported, "quantized weights and their scales cannot be trained");
  Quantization format = query.node.As<Quantization>();
  const int64_t depth = (format.transposed ? query.y() : query.x()).dim(-1);
  format.transposed = !format.transposed;
  return QuantizedMatMul(query.dy(), query.x(1), query.x(2), query.x(3), format, depth);
}

}  // namespace ontrain
