#include "cases.h"

namespace ontrain::lowering {
// Rounding has no slope, so each twin here is the same computation without it.
namespace {

// How far rounding the activations to 8 bits moves a result.
constexpr double kRounding = 0.03;

Name AsFloat(ModelBuilder& m, const Name& x) { return m.Op("Cast", {x}, {{"to", 1}}); }

Built QuantizedPair(ModelBuilder& m, Id /*op*/) {
  const Name x = m.Data({2, 3, 4});
  const Name scale = m.Float(0.01);
  const Name zero_point = m.Coin() ? m.Int(120, DataType::kUint8) : m.Int(-5, DataType::kInt8);
  // The gradient must also find its way through operators that move the integers.
  const auto moved = [&](const Name& y) { return m.Op("Flatten", {m.Op("Transpose", {y})}); };
  return {m.Op("DequantizeLinear", {moved(m.Op("QuantizeLinear", {x, scale, zero_point})), scale, zero_point}),
          moved(x), kRounding};
}

Built DynamicProduct(ModelBuilder& m, Id op) {
  const bool convolves = op == "ConvInteger";
  const Name x = m.Data(convolves ? Shape{2, 2, 4} : Shape{2, 3, 4});
  const Name weights = m.RandomInts(convolves ? Shape{3, 2, 2} : Shape{4, 5}, 0, 255, DataType::kUint8);
  const Name zero_point = m.Int(m.Draw(100, 150), DataType::kUint8);
  const Name scale = m.Float(0.008);
  const Name twin = m.Op(convolves ? "Conv" : "MatMul", {x, m.Op("DequantizeLinear", {weights, scale, zero_point})});
  if (op.ends_with("DynamicQuantizeMatMul")) return {m.Op(op, {x, weights, scale, zero_point}), twin, kRounding};
  const NameList levels = m.Node("DynamicQuantizeLinear", {x}, {}, 3);
  if (op.ends_with("ToFloat"))
    return {m.Op(op, {levels[0], weights, levels[1], scale, levels[2], zero_point}), twin, kRounding};
  const Name sums = AsFloat(m, m.Op(op, {levels[0], weights, levels[2], zero_point}));
  return {m.Op("Mul", {sums, m.Op("Mul", {levels[1], scale})}), twin, kRounding};
}

Built BlockProduct(ModelBuilder& m, Id op) {
  constexpr int64_t kBlock = 16;
  constexpr int64_t kColumns = 3;
  const int64_t bits = m.Coin() ? 4 : 8;
  const int64_t depth = m.Draw(17, 32);
  const Shape levels = m.DrawList(kColumns * 2 * kBlock, 0, (1 << bits) - 1);
  const Tensor scales = m.RandomFloats({kColumns, 2}, 0.5 / (1 << bits), 1.0 / (1 << bits));
  const Tensor packed = Tensor::Zeros(DataType::kUint8, {kColumns, 2, kBlock * bits / 8});
  const Tensor matrix(DataType::kFloat32, {depth, kColumns});
  for (int64_t i = 0; i < std::ssize(levels); ++i) {
    packed.data<uint8_t>()[i * bits / 8] |= static_cast<uint8_t>(levels[i] << (i * bits % 8));
    const float weight = static_cast<float>(levels[i] - (1 << (bits - 1))) * scales.data<float>()[i / kBlock];
    if (const int64_t row = i % (2 * kBlock); row < depth)
      matrix.data<float>()[(row * kColumns) + (i / (2 * kBlock))] = weight;
  }
  const Name x = m.Data({2, m.Draw(1, 3), depth});
  const Name bias = m.Data({kColumns});
  return {m.Op(op, {x, m.Constant(packed), m.Constant(scales), "", "", bias},
               {{"K", depth}, {"N", kColumns}, {"bits", bits}, {"block_size", kBlock}}),
          m.Op("Add", {m.Op("MatMul", {x, m.Constant(matrix)}), bias})};
}

}  // namespace

void AddQuantizedCases(Cases& cases) {
  AddCases(cases, {"QuantizeLinear"}, QuantizedPair);
  AddCases(
      cases,
      {"ConvInteger", "MatMulInteger", "com.microsoft.DynamicQuantizeMatMul", "com.microsoft.MatMulIntegerToFloat"},
      DynamicProduct);
  AddCases(cases, {"com.microsoft.MatMulNBits"}, BlockProduct);
}

}  // namespace ontrain::lowering
