#include "webgpu/gemm.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// A workgroup multiplies a tile of the result, `depth` steps at a time, out of workgroup memory. That holds quads: four
// rows, or four columns, which lie a quarter of the tile apart so that neighbouring threads touch neighbouring floats.
struct Tiling {
  struct Side {
    [[nodiscard]] int quads() const { return threads * quads_each; }
    [[nodiscard]] int size() const { return 4 * quads(); }

    int threads;
    int quads_each;
  };

  [[nodiscard]] int threads() const { return rows.threads * columns.threads; }
  [[nodiscard]] int64_t TilesOf(const Gemm& gemm) const {
    return gemm.batch * DivideRoundingUp(gemm.m, rows.size()) * DivideRoundingUp(gemm.n, columns.size());
  }

  Side rows;
  Side columns;
  int depth;
};

constexpr Tiling kLarge = {{16, 2}, {16, 2}, 8};
constexpr Tiling kMedium = {{16, 1}, {16, 1}, 16};
constexpr Tiling kSmall = {{8, 1}, {8, 1}, 16};

// Enough workgroups to keep a large GPU busy.
constexpr int64_t kEnoughGroups = 256;

Tiling TilingFor(const Gemm& gemm) {
  const int64_t side = std::min(gemm.m, gemm.n);
  if (side <= kSmall.rows.size()) return kSmall;
  return side >= kLarge.rows.size() && kLarge.TilesOf(gemm) >= kEnoughGroups ? kLarge : kMedium;
}

// The text once for each number below `count`, which stands in place of `mark`.
std::string Repeated(std::string_view text, char mark, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += Filled(text, mark, Text(i));
  return all;
}

// Defines NAME_tile, and fetch_NAME and stash_NAME, by which the threads fill it cell by cell. The padding spreads a
// quad's neighbours over the memory's banks. Past the last row or column a tile repeats that, and nothing keeps the
// result.
void DefineTile(Shader& shader, const char* name, const Gemm::Factor& factor, int quads, int depth, const char* limit) {
  const char* place = factor.is_dense_in_depth ? "vec2u(cell / $1, cell % $1)" : "vec2u(cell % $0, cell / $0)";
  shader.Defines(Format(R"(var<workgroup> $0_tile: array<array<vec4f, $2 + 1>, $1>;
fn place_in_$0(cell: u32) -> vec2u { return $3; }
fn stash_$0(cell: u32, quad: vec4f) { let at = place_in_$0(cell); $0_tile[at.x][at.y] = quad; }
fn fetch_$0(cell: u32, first: u32, step: u32, end: u32) -> vec4f {
  let at = place_in_$0(cell) + vec2u(first, step);
  if (at.y >= end) { return vec4f(); }
  let lines = min(at.x + vec4u(0, 1, 2, 3) * $1, vec4u($4 - 1));
  return vec4f($0(lines.x, at.y), $0(lines.y, at.y), $0(lines.z, at.y), $0(lines.w, at.y));
})",
                        name, quads, depth, Format(place, quads, depth), limit));
}

// A block is the 4 x 4 results of a quad of rows and a quad of columns.
void DefineBlocks(Shader& shader, const Tiling& tiling) {
  const std::string row =
      Format("  if (column + # * $0 < u.n) { keep(row, column + # * $0, sums[#]); }\n", tiling.columns.quads());
  const std::string block = Format("  keep_row(row + # * $0, column, sums[#]);\n", tiling.rows.quads());
  shader.Defines(Format(R"(fn keep_row(row: u32, column: u32, sums: vec4f) {
  if (row >= u.m) { return; }
$0}
fn keep_block(row: u32, column: u32, sums: mat4x4f) {
$1})",
                        Repeated(row, '#', 4), Repeated(block, '#', 4)));
}

void MultiplyTiles(Shader& shader, const Gemm& gemm, const Tiling& tiling, int64_t parts) {
  const Tiling::Side& rows = tiling.rows;
  const Tiling::Side& columns = tiling.columns;
  DefineTile(shader, "left", gemm.left, rows.quads(), tiling.depth, "u.m");
  DefineTile(shader, "right", gemm.right, columns.quads(), tiling.depth, "u.n");
  DefineBlocks(shader, tiling);
  shader.With("row_tiles", DivideRoundingUp(gemm.m, rows.size()));
  shader.With("column_tiles", DivideRoundingUp(gemm.n, columns.size()));
  shader.Defines(Format(
      "const threads = $0u;\nconst tile_depth = $1u;\nconst tile_size = vec2u($2, $3);\nconst spacing = vec2u($4, $5);",
      tiling.threads(), tiling.depth, rows.size(), columns.size(), rows.threads, columns.threads));

  // Arrays might not stay in registers, so each of a thread's quads and cells has a variable. # counts its quads of
  // rows and @ those of columns; or # counts its cells in the tile @.
  const auto for_rows = [&](std::string_view text) { return Repeated(text, '#', rows.quads_each); };
  const auto for_columns = [&](std::string_view text) { return Repeated(text, '@', columns.quads_each); };
  const auto for_blocks = [&](std::string_view text) { return for_columns(for_rows(text)); };
  const auto for_cells = [&](std::string_view text) {
    return Repeated(Filled(text, '@', "left"), '#', rows.quads() * tiling.depth / tiling.threads()) +
           Repeated(Filled(text, '@', "right"), '#', columns.quads() * tiling.depth / tiling.threads());
  };
  // The next cells are fetched while the present ones are multiplied.
  std::string code = R"(
  let right_first = group % u.column_tiles * tile_size.y;
  let left_first = group / u.column_tiles % u.row_tiles * tile_size.x;
  let product = group / u.column_tiles / u.row_tiles;
  enter(product % u.batch, product / u.batch);
  let begin = product / u.batch * u.part_depth;
  let end = min(begin + u.part_depth, u.k);
  let down = thread / spacing.y;
  let across = thread % spacing.y;
)";
  code += for_blocks("  var sums#_@ = mat4x4f();\n");
  code += for_cells("  var @# = fetch_@(thread + # * threads, @_first, begin, end);\n");
  code += "  for (var step = begin; step < end; step += tile_depth) {\n";
  code += for_cells("    stash_@(thread + # * threads, @#);\n");
  code += "    workgroupBarrier();\n";
  code += for_cells("    @# = fetch_@(thread + # * threads, @_first, step + tile_depth, end);\n");
  code += "    for (var d = 0u; d < tile_depth; d++) {\n";
  code += for_rows("      let a# = left_tile[down + # * spacing.x][d];\n");
  code += for_columns("      let b@ = right_tile[across + @ * spacing.y][d];\n");
  code += for_blocks("      sums#_@ = plus_outer(sums#_@, a#, b@);\n");
  code += "    }\n    workgroupBarrier();\n  }\n";
  code +=
      for_blocks("  keep_block(left_first + down + # * spacing.x, right_first + across + @ * spacing.y, sums#_@);\n");
  shader.ForGroups(parts * tiling.TilesOf(gemm), code, tiling.threads());
}

// A thread for each result, with the item varying fastest.
void MultiplyDirectly(Shader& shader, const Gemm& gemm, int64_t parts) {
  shader.ForEach(parts * gemm.batch * gemm.m * gemm.n, R"(
  let column = i / u.batch % u.n;
  let row = i / u.batch / u.n % u.m;
  enter(i % u.batch, i / u.batch / u.n / u.m);
  var sum = 0.0;
  for (var depth = part * u.part_depth; depth < min((part + 1) * u.part_depth, u.k); depth++) {
    sum = fma(left(row, depth), right(column, depth), sum);
  }
  keep(row, column, sum);)");
}

}  // namespace

void EmitGemm(Kernel& kernel, Gemm gemm) {
  const Tiling tiling = TilingFor(gemm);
  // Few results with a long depth, as in a weight's gradient, leave most of the GPU idle. So the depth is cut into
  // parts, whose sums a second launch adds in a fixed order.
  const int64_t results = gemm.batch * gemm.m * gemm.n;
  const int64_t groups = gemm.is_interleaved ? DivideRoundingUp(results, kThreads) : tiling.TilesOf(gemm);
  constexpr int64_t kLeastDepth = 64;
  const int64_t wanted =
      std::max<int64_t>(1, std::min(kEnoughGroups * kThreads / tiling.threads() / groups, gemm.k / kLeastDepth));
  const int64_t part_depth = RoundUp(std::max<int64_t>(1, DivideRoundingUp(gemm.k, wanted)), tiling.depth);
  const int64_t parts = std::max<int64_t>(1, DivideRoundingUp(gemm.k, part_depth));

  gemm.shader.With("batch", gemm.batch).With("m", gemm.m).With("n", gemm.n).With("k", gemm.k);
  gemm.shader.With("parts", parts).With("part_depth", part_depth);
  gemm.shader.Writes("partial", kernel.Workspace(DataType::kFloat32, {parts > 1 ? parts : 0, results}));
  gemm.shader.Defines(Format(R"(var<private> item: u32;
var<private> part: u32;
fn enter(its_item: u32, its_part: u32) { item = its_item; part = its_part; $0 }
fn finish(row: u32, column: u32, sum: f32) { $1 })",
                             gemm.start, gemm.finish));

  Shader& shader = kernel.Add() = gemm.shader;
  shader.launch.cost = shader.launch.flops = 2 * static_cast<double>(results) * static_cast<double>(gemm.k);
  shader.Defines(Format(R"(fn left(row: u32, depth: u32) -> f32 { $0 }
fn right(column: u32, depth: u32) -> f32 { $1 }
fn keep(row: u32, column: u32, sum: f32) {
  if (u.parts == 1) { finish(row, column, sum); } else { set_partial(((part * u.batch + item) * u.m + row) * u.n + column, sum); }
})",
                        gemm.left.code, gemm.right.code));
  if (gemm.is_interleaved) {
    MultiplyDirectly(shader, gemm, parts);
  } else {
    MultiplyTiles(shader, gemm, tiling, parts);
  }
  if (parts == 1) return;
  (kernel.Add() = std::move(gemm.shader)).ForEach(results, R"(
  enter(i / u.n / u.m, 0);
  var sum = 0.0;
  for (var each = 0u; each < u.parts; each++) { sum += partial(each * u.count + i); }
  finish(i / u.n % u.m, i % u.n, sum);)");
}

}  // namespace ontrain::webgpu
