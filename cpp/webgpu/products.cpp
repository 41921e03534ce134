#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "webgpu/gemm.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {

template <>
void Emit<Op::kMatMul>(const Instruction& instruction, Kernel& kernel) {
  const View& a = instruction.inputs[0];
  const View& b = instruction.inputs[1];
  const View& addend = instruction.inputs[2];
  const View& y = instruction.outputs[0];
  const auto& bounds = instruction.As<Bounds>();

  // All axes of y but its last. The innermost of them along which b stays the same are one product's rows.
  Shape items = y.shape;
  std::vector<Shape> strides = {a.strides, b.strides, addend.present() ? addend.strides : Shape(y.rank()), y.strides};
  strides[1].insert(strides[1].begin(), y.rank() - b.rank(), 0);
  const int64_t b_depth = std::exchange(strides[1][y.rank() - 2], 0);
  Gemm gemm{.m = 1, .n = items.back(), .k = a.shape.back()};
  Shader& shader = gemm.shader;
  items.pop_back();
  for (size_t i = 0; i < strides.size(); ++i) {
    shader.With(Text("column", i), strides[i].back());
    strides[i].pop_back();
  }
  MergeAxes(items, strides);
  const bool has_rows = !items.empty() && strides[1].back() == 0;
  const int64_t a_row = has_rows ? strides[0].back() : 0;
  for (size_t i = 0; i < strides.size(); ++i) shader.With(Text("row", i), has_rows ? strides[i].back() : 0);
  if (has_rows) gemm.m = std::exchange(items.back(), 1);
  gemm.batch = ElementCount(items);

  shader.Reads("a", a).Reads("b", b).Reads("addend", addend).Writes("y", y).With("b_depth", b_depth);
  shader.WithFloat("low", bounds.low).WithFloat("high", bounds.high).Locates(items, strides);
  gemm.start = "locate(item);";
  gemm.left = {"return a(at0 + row * u.row0 + depth * u.column0);", std::abs(a_row) != 1};
  gemm.right = {"return b(at1 + depth * u.b_depth + column * u.column1);", std::abs(b.strides.back()) != 1};
  gemm.finish =
      Text("let at = at3 + row * u.row3 + column * u.column3;\n",
           instruction.write == Write::kOverwrite
               ? "set_y(at, floatClamp(sum + addend(at2 + row * u.row2 + column * u.column2), u.low, u.high));"
               : "if (u.adds != 0) { set_y(at, y(at) + sum); } else { set_y(at, sum); }");
  EmitGemm(kernel, std::move(gemm));
}

template <>
void Emit<Op::kQuantizedMatMul>(const Instruction& instruction, Kernel& kernel) {
  const auto& format = instruction.As<Quantization>();
  const std::vector<View>& in = instruction.inputs;
  const View& y = instruction.outputs[0];
  const int64_t blocks = in[1].shape[1];
  const char* zero_point = "f32(1 << (bits - 1))";
  if (in[3].present()) {
    zero_point = in[3].type == DataType::kFloat32
                     ? "zero_points(line * u.blocks + block)"
                     : "unpacked(zero_points(line * u.zero_bytes + block * bits / 8), block)";
  }
  Gemm gemm{.m = y.shape[0],
            .n = y.shape[1],
            .k = in[0].shape[1],
            .left = {"return a(row * u.k + depth);"},
            .right = {format.transposed ? "return weight(depth, column);" : "return weight(column, depth);",
                      !format.transposed},
            .finish = "set_y(row * u.n + column, sum);"};
  gemm.shader.Reads("a", in[0]).Reads("codes", in[1]).Reads("scales", in[2]).Reads("zero_points", in[3]).Writes("y", y);
  gemm.shader.With("blocks", blocks).With("zero_bytes", DivideRoundingUp(blocks * format.bits, 8));
  gemm.shader.Defines(Format(R"(const bits = $0u;
const block_size = $1u;
fn unpacked(byte: Int, position: u32) -> f32 { return f32((byte.x >> (position * bits % 8)) & ((1u << bits) - 1)); }
fn weight(line: u32, position: u32) -> f32 {
  let block = position / block_size;
  let code = unpacked(codes(line * u.blocks * (block_size * bits / 8) + position * bits / 8), position);
  return (code - $2) * scales(line * u.blocks + block);
})",
                             format.bits, format.block_size, zero_point));
  EmitGemm(kernel, std::move(gemm));
}

}  // namespace ontrain::webgpu
