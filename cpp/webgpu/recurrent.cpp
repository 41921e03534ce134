// Recurrent layers. Examples do not depend on one another, so a workgroup takes one through many steps. What it carries
// from step to step is in the workspace, where the next launch finds it.
#include <algorithm>
#include <utility>

#include "base/text.h"
#include "webgpu/launch.h"
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

using enum Recurrence::Cell;
using enum RecurrentInput::Position;

// Defines activateN(x), and backN(dy, y): the gradient of x, given that of the result.
void DefineGateFunction(Shader& shader, int number, const GateFunction& function) {
  const char* value = function.kind == GateFunction::kSigmoid ? "floatSigmoid(x)" : "floatTanh(x)";
  const char* slope = function.kind == GateFunction::kSigmoid ? "dy * (y * (1 - y))" : "dy * (1 - y * y)";
  if (function.kind == GateFunction::kLinear) {
    shader.WithFloat(Text("alpha", number), function.alpha).WithFloat(Text("beta", number), function.beta);
    shader.WithFloat(Text("low", number), function.bounds.low).WithFloat(Text("high", number), function.bounds.high);
    value = "floatClamp(x * u.alpha# + u.beta#, u.low#, u.high#)";
    slope = "floatClampGradient(dy * u.alpha#, y, u.low#, u.high#)";
  }
  const std::string code = Format(
      "fn activate#(x: f32) -> f32 { return $0; }\nfn back#(dy: f32, y: f32) -> f32 { return $1; }", value, slope);
  shader.Defines(Filled(code, '#', Text(number)));
}

// `code` runs from step u.begin to u.end, and "#" in it stands for a loop over the thread's units j. It sees where the
// example begins in a tensor [B, H] as `own`, and its rows of `work` as `hidden`, `memory` and, for each gate, `terms`.
void EmitLoop(const Instruction& instruction, Kernel& kernel, Shader shader, std::string_view code) {
  const auto& layer = instruction.As<Recurrence>();
  const std::vector<View>& in = instruction.inputs;
  const int64_t steps = in[kSums].shape[0];
  const int64_t batch = in[kSums].shape[1];
  const int64_t size = in[kW].shape[1];
  shader.Reads("first_hidden", in[kHidden]).Reads("first_cell", in[kCell]);
  shader.Writes("work", kernel.Workspace(DataType::kFloat32, {batch, 2 + layer.gates(), size}));
  shader.With("steps", steps).With("batch", batch).With("size", size).With("is_reversed", layer.reverse ? 1 : 0);
  for (int number = 0; number < std::ssize(layer.functions); ++number)
    DefineGateFunction(shader, number, layer.functions[number]);
  if (in[kLengths].present()) shader.Reads("lengths", in[kLengths]);
  shader.Defines(Format(R"(const gate_count = $0u;
fn time_of(done: u32) -> u32 { return select(done, u.steps - 1 - done, u.is_reversed != 0); }
fn state_at(done: u32, example: u32) -> u32 { return (time_of(done) * u.batch + example) * u.size; }
fn is_within_length(done: u32, example: u32) -> bool { return $1; })",
                        layer.gates(),
                        in[kLengths].present() ? "intLess(Int(time_of(done), 0), lengths(example)).x != 0" : "true"));
  const std::string whole = Text(R"(
  let own = group * u.size;
  let hidden = (2 + gate_count) * own;
  let memory = hidden + u.size;
  let terms = memory + u.size;)",
                                 Filled(code, '#', "for (var j = thread; j < u.size; j += 256) {"));

  // A few examples leave most of the GPU idle, each weight is read for one multiplication, and no step is free.
  constexpr int64_t kBusyGroups = 32;
  constexpr double kMostSteps = 4096;
  const double flops_each = 2 * static_cast<double>(in[kW].size());
  const double step_cost =
      std::max(4 * flops_each * static_cast<double>(std::max(batch, kBusyGroups)), kFlopsPerSubmit / kMostSteps);
  const auto at_once = std::max<int64_t>(1, static_cast<int64_t>(kFlopsPerSubmit / step_cost));
  for (int64_t begin = 0; begin < steps; begin += at_once) {
    const int64_t count = std::min(at_once, steps - begin);
    Shader& part = kernel.Add() = shader;
    part.launch.flops = flops_each * static_cast<double>(batch * count);
    part.launch.cost = step_cost * static_cast<double>(count);
    part.With("begin", begin).With("end", begin + count).ForGroups(batch, whole);
  }
}

// What follows the gates that the state's first product gives.
const char* CandidateOfGru(Recurrence::Cell cell) {
  if (cell == kGru) return "# set_work(memory + j, product(hidden, 2 * u.size + j) + reset_bias(j)); }";
  if (cell != kGruResetFirst) return "";
  return R"(storageBarrier();
    # set_work(memory + j, gates(gate + u.size + j) * work(hidden + j)); }
    storageBarrier();
    # let k = 2 * u.size + j; set_gates(gate + k, activate1(sums(gate + k) + product(memory, k))); })";
}

// Sets the unit's `next` state, which begins as its first gate.
const char* NextState(Recurrence::Cell cell) {
  if (cell == kRnn) return "";
  if (cell == kLstm) {
    return R"(let cell = gates(unit + 2 * u.size) * work(memory + j) + next * gates(unit + 3 * u.size);
      if (is_on) { set_work(memory + j, cell); }
      next = gates(unit + u.size) * activate2(cell);)";
  }
  if (cell == kGruResetFirst) return "next = mixed(gates(unit + 2 * u.size), work(hidden + j), next);";
  return R"(let candidate = activate1(sums(unit + 2 * u.size) + gates(unit + u.size) * work(memory + j));
      set_gates(unit + 2 * u.size, candidate);
      next = mixed(candidate, work(hidden + j), next);)";
}

// From the state's gradient d and the gates g, sets the sums' gradients `slopes`, the `factors` by which the weights'
// rows reach the state before, and what else is `passed` on to that.
std::string StepBack(Recurrence::Cell cell) {
  if (cell == kRnn) return "slopes.x = back0(d, g.x);\n      factors = slopes;";
  if (cell == kLstm) {
    return R"(let earlier = select(memories(before + j), first_cell(own + j), done == 0);
      let squashed = activate2(memories(at + j));
      let total = work(memory + j) + back2(d * g.y, squashed);
      slopes = vec4f(back0(total * g.w, g.x), back0(d * squashed, g.y), back0(total * earlier, g.z), back1(total * g.x, g.w));
      factors = slopes;
      if (is_on) { set_work(memory + j, total * g.z); })";
  }
  // With the reset gate first, its gradient comes later, and the gate waits in its place.
  return Text(R"(let earlier = select(states(before + j), first_hidden(own + j), done == 0);
      slopes = vec4f(back0(d * (earlier - g.z), g.x), 0, back1(d * (1 - g.x), g.z), 0);
      passed = d * g.x;
      )",
              cell == kGru ? "slopes.y = back0(slopes.z * memories(at + j), g.y);\n"
                             "      factors = slopes * vec4f(1, 1, g.y, 0);"
                           : "factors = vec4f(slopes.x, g.y, slopes.z, 0);");
}

constexpr std::string_view kResetGateBack = R"(# if (!is_on) { continue; }
      let through = product(terms, j, 2 * u.size, 3 * u.size);
      let reset = work(terms + u.size + j);
      let slope = back0(through * select(states(before + j), first_hidden(own + j), done == 0), reset);
      set_dsums(gate + u.size + j, slope);
      set_work(terms + u.size + j, slope);
      set_work(hidden + j, work(hidden + j) + through * reset);
    }
    storageBarrier();)";

}  // namespace

template <>
void Emit<Op::kRecurrent>(const Instruction& instruction, Kernel& kernel) {
  const auto& layer = instruction.As<Recurrence>();
  const std::vector<View>& out = instruction.outputs;
  // Transposed, so that neighbouring threads read neighbouring weights.
  View weights = instruction.inputs[kW];
  std::ranges::reverse(weights.shape);
  std::ranges::reverse(weights.strides);
  const View turned = kernel.Workspace(DataType::kFloat32, weights.shape);
  EmitCopy(kernel, weights, turned);

  Shader shader;
  shader.Reads("sums", instruction.inputs[kSums])
      .Reads("w", turned)
      .Reads("reset_bias", instruction.inputs[kResetBias]);
  shader.Writes("gates", out[0]).Writes("states", out[1]).Writes("memories", out[2]).Writes("last_cell", out[3]);
  shader.Defines(R"(fn product(start: u32, column: u32) -> f32 {
  var sum = 0.0;
  for (var k = 0u; k < u.size; k++) { sum = fma(work(start + k), w(k * gate_count * u.size + column), sum); }
  return sum;
}
fn mixed(candidate: f32, earlier: f32, kept: f32) -> f32 { return candidate + kept * (earlier - candidate); })");
  EmitLoop(instruction, kernel, std::move(shader),
           Format(R"(
  if (u.begin == 0) { # set_work(hidden + j, first_hidden(own + j)); set_work(memory + j, first_cell(own + j)); } }
  for (var done = u.begin; done < u.end; done++) {
    let at = state_at(done, group);
    let gate = gate_count * at;
    let is_on = is_within_length(done, group);
    storageBarrier();
    for (var k = thread; k < $0 * u.size; k += 256) {
      let sum = sums(gate + k) + product(hidden, k);
      if (k < 3 * u.size) { set_gates(gate + k, activate0(sum)); } else { set_gates(gate + k, activate1(sum)); }
    }
    $1
    storageBarrier();
    # let unit = gate + j;
      var next = gates(unit);
      $2
      if (is_on) { set_work(hidden + j, next); }
      set_states(at + j, work(hidden + j));
      set_memories(at + j, work(memory + j));
    }
  }
  # set_last_cell(own + j, work(memory + j)); })",
                  layer.gates() == 3 ? 2 : layer.gates(), CandidateOfGru(layer.cell), NextState(layer.cell)));
}

// The rows `hidden` and `memory` hold gradients.
template <>
void Emit<Op::kRecurrentGradient>(const Instruction& instruction, Kernel& kernel) {
  const auto& layer = instruction.As<Recurrence>();
  const std::vector<View>& in = instruction.inputs;
  const std::vector<View>& out = instruction.outputs;
  const bool resets_first = layer.cell == kGruResetFirst;
  Shader shader;
  shader.Reads("gates", in[kSums]).Reads("w", in[kW]).Reads("states", in[kStates]).Reads("memories", in[kMemories]);
  shader.Reads("dstates", in[kDStates]).Reads("dlast_cell", in[kDCell]);
  shader.Writes("dsums", out[0]).Writes("dhidden", out[1]).Writes("dcell", out[2]);
  shader.Defines(R"(fn product(start: u32, column: u32, begin: u32, end: u32) -> f32 {
  var sum = 0.0;
  for (var k = begin; k < end; k++) { sum = fma(work(start + k), w(k * u.size + column), sum); }
  return sum;
})");
  EmitLoop(instruction, kernel, std::move(shader),
           Format(R"(
  if (u.begin == 0) { # set_work(hidden + j, 0); set_work(memory + j, dlast_cell(own + j)); } }
  for (var undone = u.begin; undone < u.end; undone++) {
    let done = u.steps - 1 - undone;
    let at = state_at(done, group);
    let before = state_at(max(done, 1) - 1, group);
    let gate = gate_count * at;
    let is_on = is_within_length(done, group);
    storageBarrier();
    # let d = work(hidden + j) + dstates(at + j);
      var g = vec4f();
      for (var n = 0u; n < gate_count; n++) { g[n] = gates(gate + n * u.size + j); }
      var slopes = vec4f();
      var factors = vec4f();
      var passed = 0.0;
      $0
      for (var n = 0u; n < gate_count; n++) {
        set_dsums(gate + n * u.size + j, select(0, slopes[n], is_on));
        set_work(terms + n * u.size + j, factors[n]);
      }
      set_work(hidden + j, select(d, passed, is_on));
    }
    storageBarrier();
    $1
    # if (is_on) { set_work(hidden + j, work(hidden + j) + product(terms, j, 0, $2 * u.size)); } }
  }
  # set_dhidden(own + j, work(hidden + j)); set_dcell(own + j, work(memory + j)); })",
                  StepBack(layer.cell), resets_first ? kResetGateBack : "", resets_first ? 2 : layer.gates()));
}

}  // namespace ontrain::webgpu
