#include "webgpu/launch.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.h"
#include "webgpu/device.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// Element i of operand #, in terms of the words of its page. Memory is laid out as on the host.
const char* Loader(DataType type) {
  switch (type) {
    case DataType::kFloat32:
      return "bitcast<f32>(load#(i))";
    case DataType::kFloat16:
      return "from_float16(load#(i / 2) >> (i % 2 * 16))";
    case DataType::kBfloat16:
      return "bitcast<f32>((load#(i / 2) >> (i % 2 * 16)) << 16)";
    case DataType::kInt64:
      return "Int(load#(2 * i), load#(2 * i + 1))";
    case DataType::kInt32:
      return "to_int32(Int(load#(i)))";
    case DataType::kInt8:
      return "to_int8(Int(load#(i / 4) >> (i % 4 * 8)))";
    default:
      return "to_uint8(Int(load#(i / 4) >> (i % 4 * 8)))";
  }
}

const char* Storer(DataType type) {
  if (type == DataType::kFloat32) return "store#(i, bitcast<u32>(value));";
  if (type == DataType::kInt64) return "store#(2 * i, value.x); store#(2 * i + 1, value.y);";
  if (type == DataType::kInt32) return "store#(i, value.x);";
  // Other threads write the other bytes of the word meanwhile.
  return "flip#(i / 4, (load#(i / 4) ^ (value.x << (i % 4 * 8))) & (255u << (i % 4 * 8)));";
}

// The words of operand $0, on page $1. A page on which a shader writes bytes is atomic.
constexpr std::string_view kAccess = R"(fn load$0(i: u32) -> u32 { return page$1[i]; }
fn store$0(i: u32, word: u32) { page$1[i] = word; }
)";
constexpr std::string_view kAtomicAccess = R"(fn load$0(i: u32) -> u32 { return atomicLoad(&page$1[i]); }
fn store$0(i: u32, word: u32) { atomicStore(&page$1[i], word); }
fn flip$0(i: u32, bits: u32) { atomicXor(&page$1[i], bits); }
)";

// A launch that shares its dispatch finds its own record by its workgroup. The records count theirs cumulatively.
constexpr std::string_view kFindRecord = R"(
  if (group >= records[records[0].sharers - 1].groups) { return; }
  var found = 0u;
  for (var step = 64u; step > 0; step /= 2) {
    if (found + step < records[0].sharers && group >= records[found + step - 1].groups) { found += step; }
  }
  if (found > 0) { group -= records[found - 1].groups; }
  u = records[found];)";
constexpr std::string_view kFindGroup = R"(
  if (group >= u.groups) { return; }
  group += u.first_group;)";

Launch::Operand OperandOf(const View& view, bool is_written) {
  constexpr int64_t kUnit = sizeof(int64_t);
  if (view.size() == 0) return {view.buffer, view.type, view.offset, is_written};
  int64_t first = view.offset;
  int64_t last = view.offset;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t reach = (view.shape[axis] - 1) * view.strides[axis];
    (reach < 0 ? first : last) += reach;
  }
  const int64_t size = SizeOf(view.type);
  return {
      view.buffer, view.type, view.offset, is_written, first * size / kUnit * kUnit, RoundUp((last + 1) * size, kUnit)};
}

}  // namespace

const char* WgslType(DataType type) { return type == DataType::kFloat32 || IsHalf(type) ? "f32" : "Int"; }

size_t RecordSize(const Launch& launch) {
  return static_cast<size_t>(RoundUp(std::ssize(launch.uniforms) + std::ssize(launch.operands), 4));
}

std::string ShaderFor(const Launch& launch, std::string_view page_of_operand) {
  std::vector<bool> is_atomic(page_of_operand.empty() ? 0 : 1 + std::ranges::max(page_of_operand));
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    if (launch.operands[i].is_written && SizeOf(launch.operands[i].type) == 1) is_atomic[page_of_operand[i]] = true;
  }
  std::string source = *launch.source;
  for (size_t page = 0; page < is_atomic.size(); ++page) {
    source += Text("@group(0) @binding(", page + 2, ") var<storage, read_write> page", page, ": array<",
                   is_atomic[page] ? "atomic<u32>" : "u32", ">;\n");
  }
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    source += Format(is_atomic[page_of_operand[i]] ? kAtomicAccess : kAccess, i, int{page_of_operand[i]});
  }
  return WithLibrary(std::move(source));
}

void Shader::AddOperand(std::string_view name, const View& view, bool is_written) {
  const char* type = WgslType(view.type);
  std::string load = Text("return ", type, "();");
  std::string store;
  if (view.present()) {
    constexpr std::string_view kPlace = "let i = u.start# + index; ";
    const std::string number = Text(launch.operands.size());
    load = Filled(Text(kPlace, "return ", Loader(view.type), ";"), '#', number);
    store = Filled(Text(kPlace, "if (is_running) { ", Storer(view.type), " }"), '#', number);
    launch.operands.push_back(OperandOf(view, is_written));
  }
  source += Text("fn ", name, "(index: u32) -> ", type, " { ", load, " }\n");
  if (is_written) source += Text("fn set_", name, "(index: u32, value: ", type, ") { ", store, " }\n");
}

Shader& Shader::Reads(std::string_view name, const View& view) {
  AddOperand(name, view, /*is_written=*/false);
  return *this;
}

Shader& Shader::Writes(std::string_view name, const View& view) {
  AddOperand(name, view, /*is_written=*/true);
  return *this;
}

Shader& Shader::With(std::string_view name, int64_t value) {
  fields_ += Text(name, ": u32, ");
  launch.uniforms.push_back(static_cast<uint32_t>(value));
  return *this;
}

Shader& Shader::WithFloat(std::string_view name, float value) {
  fields_ += Text(name, ": f32, ");
  launch.uniforms.push_back(std::bit_cast<uint32_t>(value));
  return *this;
}

Shader& Shader::Defines(std::string_view wgsl) {
  source += Text(wgsl, "\n");
  return *this;
}

Shader& Shader::Locates(Shape shape, std::vector<Shape> strides) {
  MergeAxes(shape, strides);
  // One shader serves all the usual ranks, and skips the divisions that it does not need.
  constexpr int64_t kUsualRank = 4;
  const int64_t rank = std::ssize(shape);
  With("rank", rank);
  std::string code = "fn locate(i: u32) {\n  var rest = i;\n  var index = i;\n";
  for (int64_t step = 0; step < std::max(rank, kUsualRank); ++step) {
    const int64_t axis = rank - 1 - step;
    With(Text("size", step), axis >= 0 ? shape[axis] : 1);
    code += Format("  index = rest;\n  if (u.rank > $0 + 1) { rest /= u.size$0; index -= rest * u.size$0; }\n", step);
    for (size_t list = 0; list < strides.size(); ++list) {
      With(Text("stride", list, "_", step), axis >= 0 ? strides[list][axis] : 0);
      code += Format("  at$0 += index * u.stride$0_$1;\n", list, step);
    }
  }
  for (size_t list = 0; list < strides.size(); ++list) Defines(Text("var<private> at", list, ": u32;"));
  return Defines(code + "}");
}

Shader& Shader::Combines(std::string_view name, std::string_view type, std::string_view expression,
                         std::string_view lanes, std::string_view spacing) {
  return Defines(Format(R"(var<workgroup> $0_cells: array<$1, 256>;
fn $0(value: $1) -> $1 {
  let lane = thread / $4 % $3;
  $0_cells[thread] = value;
  workgroupBarrier();
  for (var reach = $3 / 2u; reach > 0; reach /= 2) {
    if (lane < reach) {
      let a = $0_cells[thread];
      let b = $0_cells[thread + reach * $4];
      $0_cells[thread] = $2;
    }
    workgroupBarrier();
  }
  let result = $0_cells[thread - lane * $4];
  workgroupBarrier();
  return result;
})",
                        name, type, expression, lanes, spacing));
}

void Shader::ForEach(int64_t count, std::string_view code) {
  With("count", count);
  ForGroups(DivideRoundingUp(count, kThreads),
            Text("  let i = group * ", kThreads, " + thread;\n  if (i >= u.count) { return; }\n", code));
}

void Shader::ForGroups(int64_t groups, std::string_view code, int threads) {
  launch.groups = groups;
  for (size_t i = 0; i < launch.operands.size(); ++i) fields_ += Text("start", i, ": u32, ");
  const std::string uniforms =
      launch.shares_dispatch
          ? Text("records: array<Uniforms, ", kUniformWindow / RecordSize(launch), ">;\nvar<private> u: Uniforms;")
          : "u: Uniforms;";
  // The driver folds a large grid onto two axes, so there may be a few workgroups too many.
  source += Format(R"(alias Int = vec2u;
struct Uniforms { @align(16) groups: u32, first_group: u32, sharers: u32, adds: u32, check: u32, $0}
@group(0) @binding(0) var<uniform> $1
@group(0) @binding(1) var<storage, read_write> status: vec4u;
var<private> thread: u32;
var<private> is_running: bool;
@compute @workgroup_size($2)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) place: u32) {
  var group = id.y * grid.x + id.x;
  thread = place;
  is_running = status.x == 0;$3
$4
}
)",
                   fields_, uniforms, threads, launch.shares_dispatch ? kFindRecord : kFindGroup, code);
}

void MergeAxes(Shape& shape, std::vector<Shape>& strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const auto is_even = [&](const Shape& list) { return list[kept - 1] == list[axis] * shape[axis]; };
    if (kept > 0 && std::ranges::all_of(strides, is_even)) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    for (Shape& list : strides) list[kept - 1] = list[axis];
  }
  shape.resize(kept);
  for (Shape& list : strides) list.resize(kept);
}

View Kernel::Workspace(DataType type, const Shape& shape) {
  const int64_t offset = workspace_bytes / SizeOf(type);
  workspace_bytes += RoundUp(ByteCount(type, shape), Buffer::kAlignment);
  return {workspace_, type, offset, shape, ContiguousStrides(shape)};
}

}  // namespace ontrain::webgpu
