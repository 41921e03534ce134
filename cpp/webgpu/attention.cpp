// Attention as in FlashAttention-2 (Dao, 2023). A workgroup owns 32 queries, or 32 keys, of one head, and meets the
// other side 32 at a time. Each of its threads holds 4 x 4 of those scores, in a matrix that is indexed [other][own].
#include <algorithm>
#include <utility>

#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

using enum AttentionInput::Position;
enum class Side : uint8_t { kQueries, kKeys };

constexpr int kTile = 32;
constexpr int kTileThreads = 64;

// The tiles hold quads by depth. Every thread must call each of these functions.
constexpr std::string_view kTiles = R"(var<private> head: u32;
var<private> down: u32;
var<private> across: u32;
var<workgroup> own_tile: array<array<vec4f, 9>, 32>;
var<workgroup> other_tile: array<array<vec4f, 9>, 32>;
fn plus_tiles(before: mat4x4f, count: u32) -> mat4x4f {
  var sums = before;
  workgroupBarrier();
  for (var d = 0u; d < min(count, 32); d++) { sums = plus_outer(sums, other_tile[d][across], own_tile[d][down]); }
  workgroupBarrier();
  return sums;
}
var<workgroup> votes: atomic<u32>;
var<workgroup> verdict: u32;
fn in_any_thread(holds: bool) -> bool {
  if (holds) { atomicStore(&votes, 1); }
  workgroupBarrier();
  if (thread == 0) { verdict = atomicExchange(&votes, 0); }
  return workgroupUniformLoad(&verdict) != 0;
})";

// $0(value) combines by $1 what the eight threads with the same own rows hold.
constexpr std::string_view kAcross = R"(fn $0(value: vec4f) -> vec4f {
  own_tile[across][down] = value;
  workgroupBarrier();
  var a = own_tile[0][down];
  for (var each = 1u; each < 8; each++) { let b = own_tile[each][down]; a = $1; }
  workgroupBarrier();
  return a;
})";

// $0_at gives an element of the matrix $1 of $0, which has $2 rows of $3, and zero outside it.
constexpr std::string_view kMatrix = R"(fn $0_at(row: u32, column: u32) -> f32 {
  return select(0, $0(($1 * $2 + row) * $3 + column), (row < $2) & (column < $3));
})";

// $0 gives the products of the own rows of $1 with the other rows of $2, which are $3 long.
constexpr std::string_view kProducts = R"(fn $0(own: u32, other: u32) -> mat4x4f {
  var sums = mat4x4f();
  for (var first = 0u; first < u.$3; first += 32) {
    let d = first + thread % 32;
    for (var quad = thread / 32; quad < 8; quad += 2) {
      let a = own + 4 * quad;
      let b = other + 4 * quad;
      own_tile[thread % 32][quad] = vec4f($1_at(a, d), $1_at(a + 1, d), $1_at(a + 2, d), $1_at(a + 3, d));
      other_tile[thread % 32][quad] = vec4f($2_at(b, d), $2_at(b + 1, d), $2_at(b + 2, d), $2_at(b + 3, d));
    }
    sums = plus_tiles(sums, u.$3 - first);
  }
  return sums;
})";

// The own rows of the result $0, which has $2 rows of $3, are weighted sums of the other rows of $1.
constexpr std::string_view kResult = R"(const $0_chunks = ($3 + 31) / 32;
var<private> $0_sums: array<mat4x4f, $0_chunks>;
fn add_to_$0(weights: mat4x4f, other: u32) {
  for (var j = 0u; j < 4; j++) { own_tile[4 * across + j][down] = weights[j]; }
  for (var chunk = 0u; chunk < $0_chunks; chunk++) {
    let c = 32 * chunk + 4 * across;
    for (var row = down; row < 32; row += 8) {
      let r = other + row;
      other_tile[row][across] = vec4f($1_at(r, c), $1_at(r, c + 1), $1_at(r, c + 2), $1_at(r, c + 3));
    }
    $0_sums[chunk] = plus_tiles($0_sums[chunk], u.others - other);
  }
}
fn scale_$0(by: vec4f) {
  for (var c = 0u; c < 4 * $0_chunks; c++) { $0_sums[c / 4][c % 4] *= by; }
}
fn keep_$0(own: u32) {
  for (var cell = 0u; cell < 16 * $0_chunks; cell++) {
    let row = own + 4 * down + cell % 4;
    let column = cell / 16 * 32 + 4 * across + cell / 4 % 4;
    if (row < $2 && column < $3) { set_$0((head * $2 + row) * $3 + column, $0_sums[cell / 16][cell / 4 % 4][cell % 4]); }
  }
})";

// A loop over the thread's scores [j][i], for the order $0 of own and other.
constexpr std::string_view kEachScore = R"(for (var cell = 0u; cell < 16; cell++) {
      let i = cell % 4;
      let j = cell / 4;
      let pair = corner + vec2u(i, j).$0;
      let query = queries[vec2u(i, j).$0.x];
      let is_inside = all(pair < vec2u(u.queries, u.keys));
     )";

// A tile is skipped if the bias hides it from queries that see other keys. Beginning at the diagonal, the forward pass
// soon knows that they do. `corner` is the thread's first query and key.
constexpr std::string_view kTurns = R"(
  head = group / u.own_tiles;
  down = thread / 8;
  across = thread % 8;
  let own = group % u.own_tiles * 32;
  let stream = stream_key();
$0
  let turns = (u.others + 31) / 32;
  for (var turn = 0u; turn < turns; turn++) {
    let other = (turn + (own + u.diagonal) / 32) % turns * 32;
    let corner = vec2u(own + 4 * down, other + 4 * across).$4;
    var queries = array<Query, 4>();
    for (var n = 0u; n < 4; n++) { queries[n] = query_at(corner.x + n); }
    var biases = mat4x4f();
    var replaces = mat4x4f();
    var matters = false;
    # let at = query.bias_start + u.keys * (u32(pair.y >= query.cuts.x) + 2 * u32(pair.y >= query.cuts.y)) + pair.y;
      biases[j][i] = bias(at);
      replaces[j][i] = replaced(at);
      matters = matters | (is_inside & !((biases[j][i] <= u.hidden) & ($1 > 0.1 * u.hidden)));
    }
    if (!in_any_thread(matters)) { continue; }
    var scores = q_times_k(own, other);
    # scores[j][i] = select(-infinity(), select(scores[j][i], 0, replaces[j][i] != 0) + biases[j][i], is_inside); }
$2
  }
$3)";

// query_at gives what all the scores of a query share. Without cuts, no key is past one.
void DefineQueries(Shader& shader, const std::vector<View>& in) {
  const Shape shape = in[kBias].present() ? in[kBias].shape : Shape{1, 1, 1};
  const auto of_gradient = [&](size_t input) { return input < in.size() ? in[input] : View(); };
  shader.Reads("bias", in[kBias]).Reads("replaced", in[kReplaced]).WithFloat("hidden", kHiddenScore);
  shader.Reads("known_shifts", of_gradient(kShifts)).Reads("known_factors", of_gradient(kFactors));
  shader.Reads("means", of_gradient(kMeans));
  shader.With("bias_batch", shape[0]).With("bias_heads", shape[1]).With("bias_rows", shape[2]);
  const bool has_cuts = in[kCuts].present();
  if (has_cuts) {
    shader.Reads("cuts", in[kCuts]);
    shader.Defines("fn cut(i: u32) -> u32 { return intMinimum(intMaximum(cuts(i), Int()), Int(u.keys, 0)).x; }");
  }
  shader.Defines(Format(R"(struct Query { row: u32, bias_start: u32, cuts: vec2u, shift: f32, factor: f32, mean: f32 }
fn query_at(query: u32) -> Query {
  let row = head * u.queries + query;
  let matrix = head / u.heads % u.bias_batch * u.bias_heads + head % u.bias_heads;
  let first_cut = 2 * (matrix * u.queries + query);
  return Query(row, (matrix * u.bias_rows + $0) * u.keys, $1, known_shifts(row), known_factors(row), means(row));
})",
                        has_cuts ? "0" : "query % u.bias_rows",
                        has_cuts ? "vec2u(cut(first_cut), cut(first_cut + 1))" : "vec2u(u.keys)"));
}

// dropout gives what a probability is multiplied by.
void DefineDropout(Shader& shader, const Instruction& instruction) {
  const char* factor = "1";
  if (const View& key = instruction.inputs[kKey]; key.present()) {
    DefineRandom(shader, instruction, key)
        .WithFloat("rescale", static_cast<float>(1 / (1.0 - instruction.As<RandomStream>().ratio)));
    factor = "select(0, u.rescale, is_kept(stream, intAdd(intMultiply(Int(row, 0), Int(u.keys, 0)), Int(key, 0))))";
  } else {
    shader.Defines("fn stream_key() -> Int { return Int(); }");
  }
  shader.Defines(Format("fn dropout(stream: Int, row: u32, key: u32) -> f32 { return $0; }", factor));
}

// The parts of kTurns, in which "#" stands for kEachScore.
struct Turns {
  std::string_view before;
  // The largest of a query's scores that is known.
  std::string_view largest;
  std::string each;
  std::string_view after;
};

// `shader` has the rest of what `turns` refers to.
void EmitTurns(const Instruction& instruction, Shader& shader, Side side, const Turns& turns) {
  const std::vector<View>& in = instruction.inputs;
  const Shape& q = in[kQ].shape;
  const Shape& v = in[kV].shape;
  const bool owns_queries = side == Side::kQueries;
  const auto [own, other] = owns_queries ? std::pair(q[2], v[2]) : std::pair(v[2], q[2]);
  shader.Reads("q", in[kQ]).Reads("k", in[kK]).Reads("v", in[kV]);
  shader.With("heads", q[1]).With("sharing", q[1] / v[1]).With("queries", q[2]).With("keys", v[2]);
  shader.With("own_tiles", DivideRoundingUp(own, kTile)).With("others", other);
  shader.With("diagonal", std::max<int64_t>(other - own, 0)).With("depth", q[3]).With("width", v[3]);
  shader.Defines(Format("const depth = $0u;\nconst width = $1u;", q[3], v[3])).Defines(kTiles);
  shader.Defines(Format(kMatrix, "q", "head", "u.queries", "depth"));
  shader.Defines(Format(kMatrix, "k", "head / u.sharing", "u.keys", "depth"));
  shader.Defines(Format(kMatrix, "v", "head / u.sharing", "u.keys", "width"));
  shader.Defines(Format(kProducts, "q_times_k", owns_queries ? "q" : "k", owns_queries ? "k" : "q", "depth"));
  DefineQueries(shader, in);
  DefineDropout(shader, instruction);
  shader.launch.flops = 2 * static_cast<double>(Product(q, 0, 3)) * static_cast<double>(v[2] * (q[3] + v[3]));
  // Its tiles are small, and it computes more than those products.
  shader.launch.cost = 4 * shader.launch.flops;
  const char* order = owns_queries ? "xy" : "yx";
  const std::string code = Format(kTurns, turns.before, turns.largest, turns.each, turns.after, order);
  shader.ForGroups(q[0] * q[1] * DivideRoundingUp(own, kTile), Filled(code, '#', Format(kEachScore, order)),
                   kTileThreads);
}

// `each` sees the probabilities after dropout in `scores`, and the products' gradients in `slopes`.
void EmitGradientTurns(const Instruction& instruction, Shader& shader, Side side, std::string_view each,
                       std::string_view after) {
  const bool owns_queries = side == Side::kQueries;
  shader.Reads("dy", instruction.inputs[kDy]).Defines(Format(kMatrix, "dy", "head", "u.queries", "width"));
  shader.Defines(Format(kProducts, "dy_times_v", owns_queries ? "dy" : "v", owns_queries ? "v" : "dy", "width"));
  constexpr std::string_view kSlopes = R"(    var slopes = dy_times_v(own, other);
    # let share = floatExp(scores[j][i] - query.shift) * query.factor;
      let kept = dropout(stream, query.row, pair.y);
      slopes[j][i] = select(0, (slopes[j][i] * kept - query.mean) * share, is_inside & (replaces[j][i] == 0));
      scores[j][i] = select(0, share * kept, is_inside);
    }
    )";
  EmitTurns(instruction, shader, side, {"", "query.shift", Text(kSlopes, each), after});
}

}  // namespace

template <>
void Emit<Op::kAttention>(const Instruction& instruction, Kernel& kernel) {
  const std::vector<View>& out = instruction.outputs;
  Shader& shader = kernel.Add().Writes("y", out[0]).Writes("shifts", out[1]).Writes("factors", out[2]);
  shader.Defines(Format(kResult, "y", "v", "u.queries", "width"));
  shader.Defines(Format(kAcross, "max_across", "max(a, b)")).Defines(Format(kAcross, "sum_across", "a + b"));
  EmitTurns(instruction, shader, Side::kQueries,
            {R"(  var largest = vec4f(-infinity());
  var shift = vec4f();
  var total = vec4f();)",
             "largest[i]", R"(    let before = largest;
    largest = max(largest, max_across(max(max(scores[0], scores[1]), max(scores[2], scores[3]))));
    shift = select(largest, vec4f(), bitcast<vec4u>(largest) == vec4u(0xff800000));
    let fall = before - shift;
    let correction = vec4f(floatExp(fall.x), floatExp(fall.y), floatExp(fall.z), floatExp(fall.w));
    total *= correction;
    scale_y(correction);
    # let term = floatExp(scores[j][i] - shift[i]);
      total[i] += term;
      scores[j][i] = term * dropout(stream, query.row, pair.y);
    }
    add_to_y(scores, other);)",
             R"(  total = sum_across(total);
  let factor = select(1 / total, vec4f(), bitcast<vec4u>(total) == vec4u());
  scale_y(factor);
  keep_y(own);
  let query = own + 4 * down + across;
  if (across < 4 && query < u.queries) {
    set_shifts(head * u.queries + query, shift[across]);
    set_factors(head * u.queries + query, factor[across]);
  })"});
}

// There are no atomic floats, so the scores are made once for the queries' gradient and once for the keys'.
template <>
void Emit<Op::kAttentionGradient>(const Instruction& instruction, Kernel& kernel) {
  const std::vector<View>& out = instruction.outputs;
  Shader& of_queries = kernel.Add().Writes("dq", out[0]).Defines(Format(kResult, "dq", "k", "u.queries", "depth"));
  EmitGradientTurns(instruction, of_queries, Side::kQueries, "add_to_dq(slopes, other);", "  keep_dq(own);");
  if (!out[1].present() && !out[2].present()) return;
  Shader& of_keys = kernel.Add().Writes("dk", out[1]).Writes("dv", out[2]);
  of_keys.Defines(Format(kResult, "dk", "q", "u.keys", "depth"))
      .Defines(Format(kResult, "dv", "dy", "u.keys", "width"));
  EmitGradientTurns(instruction, of_keys, Side::kKeys, "add_to_dk(slopes, other);\n    add_to_dv(scores, other);",
                    "  keep_dk(own);\n  keep_dv(own);");
}

}  // namespace ontrain::webgpu
