// Convolutions, as products that read the image in place, and pooling. Gradients gather, so that no two threads write
// one element.
#include <algorithm>
#include <utility>

#include "base/text.h"
#include "webgpu/gemm.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

int64_t PixelsOf(const View& images) { return Product(images.shape, 0, images.rank() - 1); }

// Pixels are counted over all the images, and a tap is a position in the window. Defines:
//   taps                  their number
//   source(pixel, tap)    the pixel of x that this one of y reads, or `outside`
//   reader(pixel, tap)    the pixel of y that reads this one of x, or `outside`
// The window is written into the shader, since it does not change with the data's shape.
void DefineWindow(Shader& shader, const Window& window, const View& x, const View& y) {
  std::string source;
  std::string reader;
  for (size_t axis = window.kernel.size(); axis-- > 0;) {
    const std::string number = Text(axis);
    shader.With("x" + number, x.shape[axis + 1]).With("y" + number, y.shape[axis + 1]);
    shader.With("padding" + number, window.padding[axis]);
    // A step that is never taken may be of any size.
    shader.Defines(Format("const kernel$0 = $1u;\nconst stride$0 = $2u;\nconst dilation$0 = $3u;", axis,
                          window.kernel[axis], std::min<int64_t>(window.strides[axis], INT32_MAX),
                          std::min<int64_t>(window.dilations[axis], INT32_MAX)));
    source += Filled(R"(
  let at# = rest.x % u.y# * stride# + rest.y % kernel# * dilation# - u.padding#;
  exists &= at# < u.x#;
  found += vec2u(at#, u.x# - 1) * found.y;
  rest /= vec2u(u.y#, kernel#);)",
                     '#', number);
    reader += Filled(R"(
  let at# = rest.x % u.x# + u.padding# - rest.y % kernel# * dilation#;
  exists &= i32(at#) >= 0 && at# % stride# == 0 && at# / stride# < u.y#;
  found += vec2u(at# / stride#, u.y# - 1) * found.y;
  rest /= vec2u(u.x#, kernel#);)",
                     '#', number);
  }
  // `found` is the offset within an image so far, and the stride of the next axis.
  constexpr std::string_view kWalk = R"(fn $0(pixel: u32, tap: u32) -> u32 {
  var rest = vec2u(pixel, tap);
  var found = vec2u(0, 1);
  var exists = true;$1
  return select(outside, rest.x * found.y + found.x, exists);
})";
  shader.Defines(Text("const outside = 0xffffffffu;\nconst taps = ", ElementCount(window.kernel), "u;"));
  shader.Defines(Format(kWalk, "source", source)).Defines(Format(kWalk, "reader", reader));
}

// One product for each group. `x` and `y` are the images of the forward convolution, or their gradients. Defines
// x_at(pixel, channel) and y_at likewise, for the channels of a group.
Gemm GroupProducts(const Instruction& instruction, const View& x, const View& y) {
  constexpr int64_t kFewChannels = 4;
  const auto& convolution = instruction.As<Convolution>();
  const int64_t inputs = x.shape.back() / convolution.groups;
  const int64_t outputs = y.shape.back() / convolution.groups;
  Gemm gemm{.batch = convolution.groups,
            .is_interleaved = convolution.groups > 1 && std::min(inputs, outputs) <= kFewChannels};
  DefineWindow(gemm.shader, convolution.window, x, y);
  gemm.shader.With("inputs", inputs).With("outputs", outputs).Defines(R"(
fn x_at(pixel: u32, channel: u32) -> u32 { return (pixel * u.batch + item) * u.inputs + channel; }
fn y_at(pixel: u32, channel: u32) -> u32 { return (pixel * u.batch + item) * u.outputs + channel; })");
  return gemm;
}

// Defines weight(tap, output, input), on a copy of the filter whose channels are dense.
void DefineFilter(Kernel& kernel, Shader& shader, const View& w) {
  const AxisSplit split(w, 0, 2);
  View arranged = w;
  if (split.inner > 1) {
    arranged = kernel.Workspace(w.type, {split.inner, split.length});
    EmitCopy(kernel, {w.buffer, w.type, w.offset, arranged.shape, {1, split.inner}}, arranged);
  }
  shader.Reads("w", arranged)
      .Defines(
          "fn weight(tap: u32, output: u32, input: u32) -> f32 { return w(y_at(tap, output) * u.inputs + input); }");
}

// `code` runs for each element i of `result`, at `pixel` and `channel`. "#" stands for a loop over the pixels `other`
// that `walk` finds for it, whose element is j.
void ForPixels(Shader& shader, const View& result, const char* walk, std::string_view code) {
  shader.With("channels", result.shape.back());
  const std::string loop = Format(R"(for (var tap = 0u; tap < taps; tap++) {
    let other = $0(pixel, tap);
    if (other == outside) { continue; }
    let j = other * u.channels + channel;)",
                                  walk);
  shader.ForEach(result.size(),
                 "  let pixel = i / u.channels;\n  let channel = i % u.channels;\n" + Filled(code, '#', loop));
}

Shader& AddPool(const Instruction& instruction, Kernel& kernel, bool is_gradient) {
  const View& given = instruction.inputs[0];
  const View& result = instruction.outputs[0];
  const View& x = is_gradient ? result : given;
  Shader& shader = kernel.Add().Reads("given", given).Writes("result", result);
  DefineWindow(shader, instruction.As<Window>(), x, is_gradient ? given : result);
  return shader.With("image", Product(x.shape, 1, x.rank() - 1));
}

constexpr std::string_view kSumOfWindow = "  var sum = 0.0;\n  # sum += given(j); }\n  set_result(i, sum);";

}  // namespace

template <>
void Emit<Op::kConv>(const Instruction& instruction, Kernel& kernel) {
  const View& w = instruction.inputs[1];
  const View& y = instruction.outputs[0];
  const Bounds& bounds = instruction.As<Convolution>().bounds;
  Gemm gemm = GroupProducts(instruction, instruction.inputs[0], y);
  gemm.shader.Reads("x", instruction.inputs[0]).Reads("bias", instruction.inputs[2]).Writes("y", y);
  DefineFilter(kernel, gemm.shader.WithFloat("low", bounds.low).WithFloat("high", bounds.high), w);
  gemm.m = PixelsOf(y);
  gemm.n = y.shape.back() / gemm.batch;
  gemm.k = Product(w.shape, 1, w.rank());
  gemm.left = {
      "let pixel = source(row, depth / u.inputs);\nreturn select(x(x_at(pixel, depth % u.inputs)), 0, pixel == "
      "outside);"};
  gemm.right = {"return weight(depth / u.inputs, column, depth % u.inputs);"};
  gemm.finish = "set_y(y_at(row, column), floatClamp(sum + bias(y_at(0, column)), u.low, u.high));";
  EmitGemm(kernel, std::move(gemm));
}

template <>
void Emit<Op::kConvInputGradient>(const Instruction& instruction, Kernel& kernel) {
  const View& w = instruction.inputs[1];
  const View& dx = instruction.outputs[0];
  Gemm gemm = GroupProducts(instruction, dx, instruction.inputs[0]);
  DefineFilter(kernel, gemm.shader.Reads("dy", instruction.inputs[0]).Writes("dx", dx), w);
  gemm.m = PixelsOf(dx);
  gemm.n = w.shape[1];
  gemm.k = w.shape[0] / gemm.batch * Product(w.shape, 2, w.rank());
  gemm.left = {
      "let pixel = reader(row, depth / u.outputs);\nreturn select(dy(y_at(pixel, depth % u.outputs)), 0, pixel == "
      "outside);"};
  gemm.right = {"return weight(depth / u.outputs, depth % u.outputs, column);", false};
  gemm.finish = "set_dx(x_at(row, column), sum);";
  EmitGemm(kernel, std::move(gemm));
}

template <>
void Emit<Op::kConvFilterGradient>(const Instruction& instruction, Kernel& kernel) {
  const View& dy = instruction.inputs[0];
  const View& dw = instruction.outputs[0];
  Gemm gemm = GroupProducts(instruction, instruction.inputs[1], dy);
  gemm.shader.Reads("dy", dy).Reads("x", instruction.inputs[1]).Writes("dw", dw);
  gemm.m = dw.shape[0] / gemm.batch;
  gemm.n = Product(dw.shape, 1, dw.rank());
  gemm.k = PixelsOf(dy);
  gemm.left = {"return dy(y_at(depth, row));", false};
  gemm.right = {
      "let pixel = source(depth, column / u.inputs);\nreturn select(x(x_at(pixel, column % u.inputs)), 0, pixel == "
      "outside);",
      false};
  gemm.finish = R"(let at = (y_at(0, row) * u.inputs + column % u.inputs) * taps + column / u.inputs;
  if (u.adds != 0) { set_dw(at, dw(at) + sum); } else { set_dw(at, sum); })";
  EmitGemm(kernel, std::move(gemm));
}

template <>
void Emit<Op::kMaxPool>(const Instruction& instruction, Kernel& kernel) {
  View positions = instruction.outputs[1];
  positions.type = DataType::kInt32;
  ForPixels(AddPool(instruction, kernel, /*is_gradient=*/false).Writes("positions", positions), instruction.outputs[0],
            "source", R"(
  var best = -infinity();
  var position = outside;
  #
    let value = given(j);
    if (position == outside || (!is_nan(best) && (is_nan(value) || value > best))) {
      best = value;
      position = other % u.image;
    }
  }
  set_result(i, best);
  set_positions(i, Int(position));)");
}

template <>
void Emit<Op::kMaxPoolGradient>(const Instruction& instruction, Kernel& kernel) {
  ForPixels(AddPool(instruction, kernel, /*is_gradient=*/true).Reads("positions", instruction.inputs[1]),
            instruction.outputs[0], "reader", R"(
  var sum = 0.0;
  # if (positions(j).x == pixel % u.image) { sum += given(j); } }
  set_result(i, sum);)");
}

template <>
void Emit<Op::kSumPool>(const Instruction& instruction, Kernel& kernel) {
  ForPixels(AddPool(instruction, kernel, /*is_gradient=*/false), instruction.outputs[0], "source", kSumOfWindow);
}

template <>
void Emit<Op::kSumPoolGradient>(const Instruction& instruction, Kernel& kernel) {
  ForPixels(AddPool(instruction, kernel, /*is_gradient=*/true), instruction.outputs[0], "reader", kSumOfWindow);
}

}  // namespace ontrain::webgpu
