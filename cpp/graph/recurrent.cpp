// A recurrent layer's loop over time, and its backpropagation through time.
#include <algorithm>

#include "graph/checks.h"
#include "graph/decompositions.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

using enum Recurrence::Cell;
using enum RecurrentInput::Position;

Value Activate(const GateFunction& function, Value x) {
  if (function.kind == GateFunction::kSigmoid) return Sigmoid(x);
  if (function.kind == GateFunction::kTanh) return Tanh(x);
  return Clamp((x * function.alpha) + function.beta, function.bounds);
}

// The gradient of the function's operand, given that of its result y.
Value Backpropagate(const GateFunction& function, Value dy, Value y) {
  if (function.kind == GateFunction::kSigmoid) return dy * (y * (1 - y));
  if (function.kind == GateFunction::kTanh) return dy * (1 - (y * y));
  return Apply(Function::kClampGradient, {dy * function.alpha, y}, function.bounds);
}

// The operands of either primitive, for its decomposition.
struct Unrolling {
  [[nodiscard]] int64_t steps() const { return in[kSums].dim(0); }
  // The time of the step that comes after so many others.
  [[nodiscard]] int64_t TimeOf(int64_t done) const { return layer.reverse ? steps() - 1 - done : done; }
  [[nodiscard]] Value At(int input, int64_t done) const { return Pick(in[input], 0, TimeOf(done)); }
  // What belongs to `count` gates from `first` on, in the last axis or in the weights.
  [[nodiscard]] Value Gates(Value all, int first, int count = 1, int64_t axis = -1) const {
    return Slice(all, axis, first * in[kW].dim(1), count * in[kW].dim(1));
  }
  [[nodiscard]] Value Weights(int first, int count) const { return Gates(in[kW], first, count, 0); }
  [[nodiscard]] Value IfActive(int64_t done, Value active, Value otherwise) const {
    if (!in[kLengths]) return active;
    return Select(Less(active.graph().Int(TimeOf(done)), Unsqueeze(in[kLengths], 1)), active, otherwise);
  }
  [[nodiscard]] Value OverTime(std::vector<Value> pieces) const {
    if (layer.reverse) std::ranges::reverse(pieces);
    return Stack(std::move(pieces), 0);
  }

  const Recurrence& layer;
  const std::vector<Value>& in;
};

// The sum over time and the batch of dy' x.
Value SumOfOuterProducts(Value dy, Value x) {
  const auto as_rows = [](Value y) { return Reshape(y, {y.dim(0) * y.dim(1), y.dim(2)}); };
  return MatMul(Transposed(as_rows(dy)), as_rows(x));
}

// Likewise, where x is the state that each step began with.
Value SumOverEarlierStates(const Recurrence& layer, Value dy, Value initial, Value states) {
  const int64_t others = dy.dim(0) - 1;
  return SumOfOuterProducts(Slice(dy, 0, layer.reverse ? 0 : 1, others),
                            Slice(states, 0, layer.reverse ? 1 : 0, others)) +
         SumOfOuterProducts(Slice(dy, 0, layer.reverse ? others : 0, 1), Unsqueeze(initial, 0));
}

}  // namespace

template <>
std::vector<Value> Build<Op::kRecurrent>(Attributes attributes, std::vector<Value> inputs) {
  const Shape state = {inputs[kSums].dim(1), inputs[kW].dim(1)};
  const int64_t width = std::get<Recurrence>(attributes).gates() * state[1];
  const Shape all = {inputs[kSums].dim(0), state[0], width};
  inputs[kSums] = DenseFloats(inputs[kSums], all, "The projected input");
  inputs[kW] = DenseFloats(inputs[kW], {width, state[1]}, "The recurrent weights");
  for (const int input : {kHidden, kCell}) inputs[input] = DenseFloats(inputs[input], state, "An initial state");
  inputs[kResetBias] = DenseFloats(inputs[kResetBias], {state[1]}, "The candidate's bias");
  if (inputs[kLengths]) inputs[kLengths] = DenseIndices(Reshape(inputs[kLengths], {state[0]}));
  const TensorType each_step{DataType::kFloat32, {all[0], state[0], state[1]}};
  Graph& graph = inputs[kSums].graph();
  return graph
      .Add(Op::kRecurrent, std::move(attributes), std::move(inputs),
           {{DataType::kFloat32, all}, each_step, each_step, {DataType::kFloat32, state}})
      .outputs;
}

template <>
Value Gradient<Op::kRecurrent>(const GradientQuery& query) {
  const auto& layer = query.node.As<Recurrence>();
  const Value gates = query.y(0);
  const Value states = query.y(1);
  const auto dense = [](Value dy) { return dy ? Contiguous(dy) : dy; };
  std::vector<Value> in = query.node.inputs;
  in[kSums] = gates;
  in.insert(in.end(),
            {layer.gates() == 3 ? states : Value(), layer.cell == kLstm || layer.cell == kGru ? query.y(2) : Value(),
             dense(query.dy(1)), dense(query.dy(3))});
  const TensorType state{DataType::kFloat32, in[kHidden].shape()};
  const Node& node =
      gates.graph().Add(Op::kRecurrentGradient, layer, in, {{DataType::kFloat32, gates.shape()}, state, state});
  const Value dsums = node.outputs[0];
  if (query.input == kSums) return dsums;
  if (query.input == kHidden || query.input == kCell) return node.outputs[query.input == kHidden ? 1 : 2];
  if (layer.gates() != 3) return SumOverEarlierStates(layer, dsums, in[kHidden], states);

  const Unrolling parts{layer, in};
  const Value dcandidate = layer.cell == kGru ? parts.Gates(dsums, 2) * parts.Gates(gates, 1) : parts.Gates(dsums, 2);
  if (query.input == kResetBias) return Sum(dcandidate, {0, 1}, false);
  return Concat({SumOverEarlierStates(layer, parts.Gates(dsums, 0, 2), in[kHidden], states),
                 layer.cell == kGru ? SumOverEarlierStates(layer, dcandidate, in[kHidden], states)
                                    : SumOfOuterProducts(dcandidate, query.y(2))},
                0);
}

template <>
std::vector<Value> Decompose<Op::kRecurrent>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Unrolling loop{std::get<Recurrence>(attributes), inputs};
  const auto& [f, g, h] = loop.layer.functions;
  const int together = loop.layer.gates() == 3 ? 2 : loop.layer.gates();
  Value hidden = inputs[kHidden];
  Value memory = inputs[kCell] ? inputs[kCell] : hidden;
  std::vector<Value> all_gates;
  std::vector<Value> states;
  std::vector<Value> memories;
  for (int64_t done = 0; done < loop.steps(); ++done) {
    const Value given = loop.At(kSums, done);
    const Value sums = MatMul(hidden, Transposed(loop.Weights(0, together))) + loop.Gates(given, 0, together);
    Value gates = Activate(f, loop.Gates(sums, 0, std::min(together, 3)));
    Value next = gates;
    if (loop.layer.cell == kLstm) {
      const Value candidate = Activate(g, loop.Gates(sums, 3));
      memory = loop.IfActive(done, (loop.Gates(gates, 2) * memory) + (loop.Gates(gates, 0) * candidate), memory);
      next = loop.Gates(gates, 1) * Activate(h, memory);
      gates = Concat({gates, candidate}, 1);
    } else if (loop.layer.cell != kRnn) {
      const Value reset = loop.Gates(gates, 1);
      const Value weights = Transposed(loop.Weights(2, 1));
      memory = loop.layer.cell == kGru ? MatMul(hidden, weights) : reset * hidden;
      if (inputs[kResetBias]) memory = memory + inputs[kResetBias];
      const Value candidate =
          Activate(g, loop.Gates(given, 2) + (loop.layer.cell == kGru ? reset * memory : MatMul(memory, weights)));
      next = candidate + (loop.Gates(gates, 0) * (hidden - candidate));
      gates = Concat({gates, candidate}, 1);
    }
    all_gates.push_back(gates);
    states.push_back(hidden = loop.IfActive(done, next, hidden));
    memories.push_back(memory);
  }
  return {loop.OverTime(all_gates), loop.OverTime(states), loop.OverTime(memories), memory};
}

template <>
std::vector<Value> Decompose<Op::kRecurrentGradient>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Unrolling loop{std::get<Recurrence>(attributes), inputs};
  const auto& [f, g, h] = loop.layer.functions;
  const Value zeros = FullLike(inputs[kHidden], 0);
  Value dhidden = zeros;
  Value dcell = inputs[kDCell] ? inputs[kDCell] : zeros;
  std::vector<Value> dsums(static_cast<size_t>(loop.steps()));
  for (int64_t done = loop.steps() - 1; done >= 0; --done) {
    if (inputs[kDStates]) dhidden = dhidden + loop.At(kDStates, done);
    const Value gates = loop.At(kSums, done);
    const auto gate = [&](int index) { return loop.Gates(gates, index); };
    Value dsum = Backpropagate(f, dhidden, gate(0));
    Value dearlier;
    if (loop.layer.cell == kLstm) {
      const Value earlier = done > 0 ? loop.At(kMemories, done - 1) : inputs[kCell];
      const Value squashed = Activate(h, loop.At(kMemories, done));
      const Value total = dcell + Backpropagate(h, dhidden * gate(1), squashed);
      const Value dgates = Concat({total * gate(3), dhidden * squashed, total * earlier}, 1);
      dsum = Concat({Backpropagate(f, dgates, loop.Gates(gates, 0, 3)), Backpropagate(g, total * gate(0), gate(3))}, 1);
      dcell = loop.IfActive(done, total * gate(2), dcell);
    } else if (loop.layer.cell != kRnn) {
      const Value earlier = done > 0 ? loop.At(kStates, done - 1) : inputs[kHidden];
      const Value dcandidate = Backpropagate(g, dhidden * (1 - gate(0)), gate(2));
      const bool resets_first = loop.layer.cell == kGruResetFirst;
      const Value through = MatMul(resets_first ? dcandidate : dcandidate * gate(1), loop.Weights(2, 1));
      const Value dreset = resets_first ? through * earlier : dcandidate * loop.At(kMemories, done);
      const Value dgates =
          Backpropagate(f, Concat({dhidden * (earlier - gate(2)), dreset}, 1), loop.Gates(gates, 0, 2));
      dearlier =
          (dhidden * gate(0)) + (resets_first ? through * gate(1) : through) + MatMul(dgates, loop.Weights(0, 2));
      dsum = Concat({dgates, dcandidate}, 1);
    }
    dhidden = loop.IfActive(done, dearlier ? dearlier : MatMul(dsum, inputs[kW]), dhidden);
    dsums[done] = loop.IfActive(done, dsum, FullLike(dsum, 0));
  }
  return {loop.OverTime(dsums), dhidden, dcell};
}

}  // namespace ontrain
