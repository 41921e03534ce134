#include <array>

#include "lowering/operators/common.h"
#include "lowering/operators/quantized.h"

// RNN, GRU and LSTM. The usual ones are a primitive, and the others are unrolled over time. B is the batch and H the
// hidden size.
namespace ontrain::lowering {
namespace {

// [B, H] each. Only an LSTM has a cell.
struct State {
  Value hidden;
  Value cell;
};

// DynamicQuantizeLSTM stores its matrices as integers, and rounds whatever it multiplies by them.
bool IsQuantized(const Call& call) { return call.row().RoleOf(1) == Role::kQuantized; }
Value Project(const Call& call, Value x, Value matrix) {
  return MatMul(IsQuantized(call) ? RoundedToBytes(x) : x, matrix);
}

// One direction of a layer.
struct Direction {
  // The part of [..., gates * H] that belongs to `count` gates from `first` on.
  [[nodiscard]] Value Gates(Value all, int first, int count = 1) const {
    return Slice(all, -1, first * size, count * size);
  }
  [[nodiscard]] Value Activate(size_t which, Value x) const {
    return activations[which](clip ? Clamp(x, {-*clip, *clip}) : x);
  }

  const Call& call;
  int64_t size = 0;
  // [H, gates * H].
  Value recurrence;
  // [H]: the recurrent bias of a GRU's candidate, where the reset gate scales it and it cannot join the other biases.
  Value reset_bias = {};
  // [3 * H] or null.
  Value peepholes = {};
  std::array<Activation, 3> activations = {};
  std::optional<float> clip = std::nullopt;
};

struct Kind {
  int gates = 1;
  std::array<std::string_view, 3> default_activations;
  // `projected` is the step's input times the weights, plus the biases.
  State (*step)(const Direction& layer, Value projected, State state) = nullptr;
};

State RnnStep(const Direction& layer, Value projected, State state) {
  return {layer.Activate(0, MatMul(state.hidden, layer.recurrence) + projected), {}};
}

// The gates are update, reset and candidate.
State GruStep(const Direction& layer, Value projected, State state) {
  const bool linear_first = layer.call.Flag("linear_before_reset");
  const Value recurrent = MatMul(state.hidden, layer.Gates(layer.recurrence, 0, linear_first ? 3 : 2));
  const auto gate = [&](int index) {
    return layer.Activate(0, layer.Gates(projected, index) + layer.Gates(recurrent, index));
  };
  const Value update = gate(0);
  const Value reset = gate(1);
  const Value memory = linear_first ? reset * AddOptional(layer.Gates(recurrent, 2), layer.reset_bias)
                                    : MatMul(reset * state.hidden, layer.Gates(layer.recurrence, 2));
  const Value candidate = layer.Activate(1, layer.Gates(projected, 2) + memory);
  return {candidate + (update * (state.hidden - candidate)), {}};
}

// The gates are input, output, forget and candidate.
State LstmStep(const Direction& layer, Value projected, State state) {
  const Value sums = Project(layer.call, state.hidden, layer.recurrence) + projected;
  const auto gate = [&](int index, Value cell) {
    const Value sum = layer.Gates(sums, index);
    return layer.Activate(0, layer.peepholes ? sum + (layer.Gates(layer.peepholes, index) * cell) : sum);
  };
  const Value input = gate(0, state.cell);
  const Value forget = layer.call.Flag("input_forget") ? 1.0 - input : gate(2, state.cell);
  const Value cell = (forget * state.cell) + (input * layer.Activate(1, layer.Gates(sums, 3)));
  return {gate(1, cell) * layer.activations[2](cell), cell};
}

constexpr Kind kRnn = {1, {"Tanh"}, RnnStep};
constexpr Kind kGru = {3, {"Sigmoid", "Tanh"}, GruStep};
constexpr Kind kLstm = {4, {"Sigmoid", "Tanh", "Tanh"}, LstmStep};

std::optional<GateFunction> AsGateFunction(const Activation& activation) {
  const auto& [apply, alpha, beta, name] = activation;
  if (name == "Sigmoid" || apply == nullptr) return GateFunction{GateFunction::kSigmoid};
  if (name == "Tanh") return GateFunction{GateFunction::kTanh};
  if (name == "Relu") return GateFunction{GateFunction::kLinear, 1, 0, {.low = 0}};
  if (name == "HardSigmoid") return GateFunction{GateFunction::kLinear, alpha, beta, {0, 1}};
  if (name == "Affine") return GateFunction{GateFunction::kLinear, alpha, beta};
  return std::nullopt;
}

// None if the layer has something that the primitive lacks.
std::optional<Recurrence> AsRecurrence(const Kind& kind, const Direction& layer, bool reverse) {
  using Cell = Recurrence::Cell;
  if (layer.peepholes || layer.clip || layer.call.Flag("input_forget") || IsQuantized(layer.call)) return std::nullopt;
  Recurrence recurrence{&kind == &kLstm ? Cell::kLstm : Cell::kRnn, reverse};
  if (&kind == &kGru) recurrence.cell = layer.call.Flag("linear_before_reset") ? Cell::kGru : Cell::kGruResetFirst;
  for (size_t i = 0; i < layer.activations.size(); ++i) {
    const std::optional<GateFunction> function = AsGateFunction(layer.activations[i]);
    if (!function) return std::nullopt;
    recurrence.functions[i] = *function;
  }
  return recurrence;
}

class Layer {
 public:
  explicit Layer(const Call& call)
      : call_(call),
        kind_(*static_cast<const Kind*>(call.row().state)),
        batch_first_(call.Flag("layout")),
        x_(TimeFirst(call.InputOfRank(0, 3))),
        size_(call.InputOfRank(2, 3).dim(IsQuantized(call) ? 1 : 2)),
        directions_(call.String("direction", "forward") == "bidirectional" ? 2 : 1),
        alphas_(call.Floats("activation_alpha")),
        betas_(call.Floats("activation_beta")) {
    Check(call.Int("hidden_size", size_) == size_, "Attribute \"hidden_size\" differs from the weights'.");
    if (call.Has(4)) {
      lengths_ = CheckIndices(Reshape(call.Input(4), {x_.dim(1), 1}), {x_.dim(0) + 1, false, "sequence length"});
    }
  }

  [[nodiscard]] int directions() const { return directions_; }
  // Swaps the first two axes under layout 1, which also undoes itself.
  [[nodiscard]] Value TimeFirst(Value x) const { return batch_first_ ? SwapAxes(x, 0, 1) : x; }
  [[nodiscard]] Value OutputLayout(Value y) const { return batch_first_ ? MoveAxis(y, 2, 0) : y; }

  // Gives every step's output [T, B, H], and leaves the last state. Directions must be run in order.
  Value Run(int index, State& state) {
    Graph& graph = call_.graph();
    Direction direction{call_, size_, Matrix(2, index, size_)};
    direction.peepholes = Weights(7, index, {3 * size_});
    direction.clip = call_.OptionalFloat("clip");
    ReadActivations(direction);
    const Value projected = AddOptional(Project(call_, x_, Matrix(1, index, x_.dim(2))), InputBias(index, direction));

    const int64_t steps = x_.dim(0);
    const bool backward = index == 1 || call_.String("direction", "forward") == "reverse";
    state = {InitialState(5, index), &kind_ == &kLstm ? InitialState(6, index) : Value()};
    const std::optional<Recurrence> recurrence = AsRecurrence(kind_, direction, backward);
    if (recurrence && steps > 1 && projected.size() > 0) {
      const std::vector<Value> results = Build<Op::kRecurrent>(
          *recurrence,
          {projected, Transposed(direction.recurrence), state.hidden, state.cell, direction.reset_bias, lengths_});
      state = {Pick(results[1], 0, backward ? 0 : steps - 1), state.cell ? results[3] : Value()};
      if (!lengths_) return results[1];
      return Select(Less(Reshape(Arange(graph, steps), {steps, 1, 1}), lengths_), results[1], graph.Float(0));
    }
    std::vector<Value> outputs(static_cast<size_t>(steps));
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = backward ? steps - 1 - done : done;
      State next = kind_.step(direction, Pick(projected, 0, time), state);
      outputs[time] = next.hidden;
      if (lengths_) {
        // Past its length a row keeps its state, so that going backward it begins at its own last step.
        const Value active = Less(graph.Int(time), lengths_);
        outputs[time] = Select(active, next.hidden, graph.Float(0));
        next = {Select(active, next.hidden, state.hidden), next.cell ? Select(active, next.cell, state.cell) : Value()};
      }
      state = next;
    }
    return steps == 0 ? Full(graph, x_.type(), {0, x_.dim(1), size_}, 0) : Stack(outputs, 0);
  }

 private:
  // One direction's part of an input, or null if the input is left out.
  [[nodiscard]] Value Weights(size_t input, int index, const Shape& shape) const {
    if (input > 2 && !call_.Has(input)) return {};
    const Shape expected = Joined({directions_}, shape);
    Check(call_.Input(input).shape() == expected, "Input ", input, " must have the shape ", expected, ".");
    return Pick(call_.Input(input), 0, index);
  }

  // One direction's part of input 1 or 2, as floats [rows, gates * H].
  [[nodiscard]] Value Matrix(size_t input, int index, int64_t rows) const {
    const int64_t width = kind_.gates * size_;
    if (!IsQuantized(call_)) return SwapAxes(Weights(input, index, {width, rows}), 0, 1);
    const Value levels = ToFloat(Weights(input, index, {rows, width}));
    const auto parameter = [&](size_t which) { return Spread(Pick(call_.Input(which), 0, index), 1, levels); };
    const size_t scale = input == 1 ? 8 : 10;
    return (levels - parameter(scale + 1)) * parameter(scale);
  }

  [[nodiscard]] Value InitialState(size_t input, int index) const {
    const Shape shape = {x_.dim(1), size_};
    if (!call_.Has(input)) return Full(call_.graph(), x_.type(), shape, 0);
    return BroadcastTo(Pick(TimeFirst(call_.InputOfRank(input, 3)), 0, index), shape);
  }

  // The biases that can be added once, for all steps.
  Value InputBias(int index, Direction& direction) const {
    const Value both = Weights(3, index, {size_ * kind_.gates * 2});
    if (!both) return {};
    Value recurrent = direction.Gates(both, kind_.gates, kind_.gates);
    if (call_.Flag("linear_before_reset")) {
      direction.reset_bias = direction.Gates(recurrent, 2);
      recurrent = PadWithZeros(direction.Gates(recurrent, 0, 2), {0}, {size_});
    }
    return direction.Gates(both, 0, kind_.gates) + recurrent;
  }

  // The names and their parameters are lists that run on from one direction to the next.
  void ReadActivations(Direction& direction) {
    const auto take = [](const std::vector<float>& list, size_t& used) {
      return used < list.size() ? std::optional(list[used++]) : std::nullopt;
    };
    const onnx::Attribute* names = call_.Find("activations");
    for (size_t i = 0; i < direction.activations.size() && !kind_.default_activations[i].empty(); ++i) {
      std::string_view name = kind_.default_activations[i];
      if (names != nullptr && !names->strings.empty()) {
        Check(names_used_ < names->strings.size(), "Attribute \"activations\" is too short.");
        name = names->strings[names_used_++];
      }
      direction.activations[i] = Activation::Named(
          name, [&] { return take(alphas_, alphas_used_); }, [&] { return take(betas_, betas_used_); });
    }
  }

  const Call& call_;
  const Kind& kind_;
  bool batch_first_;
  // [T, B, features].
  Value x_;
  int64_t size_;
  int directions_;
  // [B, 1] or null.
  Value lengths_;
  std::vector<float> alphas_;
  std::vector<float> betas_;
  size_t names_used_ = 0;
  size_t alphas_used_ = 0;
  size_t betas_used_ = 0;
};

void LowerRecurrent(Call& call) {
  Layer layer(call);
  std::vector<Value> outputs;
  std::vector<Value> hiddens;
  std::vector<Value> cells;
  for (int index = 0; index < layer.directions(); ++index) {
    State state;
    outputs.push_back(layer.Run(index, state));
    hiddens.push_back(state.hidden);
    if (state.cell) cells.push_back(state.cell);
  }
  // Exporters go on to put the directions after the batch, so that is the order in memory.
  call.Return(layer.OutputLayout(SwapAxes(Stack(outputs, 2), 1, 2)));
  call.Set(1, layer.TimeFirst(Stack(hiddens, 0)));
  if (!cells.empty()) call.Set(2, layer.TimeFirst(Stack(cells, 0)));
}

// A macro, so that it joins the literals beside it.
#define RECURRENT \
  "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size layout=0|1"

constexpr Operator kRows[] = {
    {"GRU", 7, "gwwbnk", RECURRENT " linear_before_reset", LowerRecurrent, "", &kGru},
    {"LSTM", 7, "gwwbnkkb", RECURRENT " input_forget", LowerRecurrent, "", &kLstm},
    {"RNN", 7, "gwwbnk", RECURRENT, LowerRecurrent, "", &kRnn},
    {"DynamicQuantizeLSTM", 1, "gqqbnkkbqqqq", RECURRENT " input_forget", LowerRecurrent, kMicrosoftDomain, &kLstm},
};

#undef RECURRENT

}  // namespace

Family RecurrentOperators() { return kRows; }

}  // namespace ontrain::lowering
