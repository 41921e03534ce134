#include <map>

#include "cases.h"

namespace ontrain::lowering {
namespace {

constexpr DataType kInt32 = DataType::kInt32;

void AddAttentionCases(Cases& cases) {
  AddCases(cases, {"Attention"}, [](ModelBuilder& m, Id op) {
    const NameList inputs = {m.Data({2, 2, 3, 4}), m.Data({2, 2, 5, 4}), m.Data({2, 2, 5, 3}), m.Data({3, 5})};
    const Name products = m.Op("MatMul", {inputs[0], m.Op("Transpose", {inputs[1]}, {{"perm", Shape{0, 1, 3, 2}}})});
    const Name scores = m.Op("Add", {m.Op("Mul", {products, m.Float(0.5)}), inputs[3]});
    return Built(m.Op(op, inputs), m.Op("MatMul", {m.Op("Softmax", {scores}), inputs[2]}));
  });
  AddCases(cases, {"Attention"}, [](ModelBuilder& m, Id op) {
    const int64_t groups = m.Draw(1, 2);
    const int64_t past = m.Draw(1, 2);
    const Shape mask = {m.Draw(1, 2), 1, 3, 3 + past};
    return m.Node(op,
                  {m.Data({2, 3, 8}), m.Data({2, 3, 2 * groups}), m.Data({2, 3, 3 * groups}),
                   m.Coin() ? m.RandomInts(mask, 0, 1, DataType::kBool) : m.MaybeData(mask),
                   m.Data({2, groups, past, 2}), m.Data({2, groups, past, 3})},
                  {{"q_num_heads", 4},
                   {"kv_num_heads", groups},
                   {"is_causal", m.Coin()},
                   {"softcap", m.Coin() ? 0 : 0.8},
                   {"scale", 0.9}},
                  3);
  });
  AddCases(cases, {"RotaryEmbedding", "com.microsoft.RotaryEmbedding"}, [](ModelBuilder& m, Id op) {
    const int64_t pairs = m.Draw(1, 3);
    NameList inputs = {m.Data(m.Coin() ? Shape{2, 2, 3, 6} : Shape{2, 3, 12}), m.Constant(m.RandomFloats({5, pairs})),
                       m.Constant(m.RandomFloats({5, pairs}))};
    inputs.insert(op == "RotaryEmbedding" ? inputs.end() : inputs.begin() + 1, m.RandomInts({2, 3}, 0, 4));
    return m.Op(op, inputs, {{"num_heads", 2}, {"interleaved", m.Coin()}, {"rotary_embedding_dim", 2 * pairs}});
  });
  AddCases(cases, {"com.microsoft.Attention"}, [](ModelBuilder& m, Id op) {
    return m.Node(op,
                  {m.Data({2, 3, 5}), m.Data({5, 12}), m.Data({12}), m.Coin() ? m.RandomInts({2}, 1, 4, kInt32) : "",
                   m.Data({2, 2, 2, 1, 2})},
                  {{"num_heads", 2}, {"unidirectional", m.Coin()}}, 2);
  });
  AddCases(cases, {"com.microsoft.MultiHeadAttention"}, [](ModelBuilder& m, Id op) {
    return m.Op(op,
                {m.Data({2, 3, 4}), m.Data({2, 3, 4}), m.Data({2, 3, 6}), m.MaybeData({14}),
                 m.Coin() ? m.RandomInts({2}, 1, 3, kInt32) : "", m.MaybeData({1, 2, 3, 3})},
                {{"num_heads", 2}, {"unidirectional", m.Coin()}});
  });
  AddCases(cases, {"com.microsoft.GroupQueryAttention"}, [](ModelBuilder& m, Id op) {
    const int64_t past = m.Coin() ? 0 : 3;
    const int64_t fresh = past == 0 ? 3 : 1;
    return m.Node(
        op,
        {m.Data({2, fresh, 64}), m.Data({2, fresh, 32}), m.Data({2, fresh, 32}), m.Data({2, 2, past, 16}),
         m.Data({2, 2, past, 16}), m.RandomInts({2}, 2, past + fresh - 1, kInt32), m.Int(past + fresh, kInt32),
         m.Constant(m.RandomFloats({5, 8})), m.Constant(m.RandomFloats({5, 8})), "", "", m.MaybeData({4})},
        {{"num_heads", 4},
         {"kv_num_heads", 2},
         {"do_rotary", m.Coin()},
         {"rotary_interleaved", m.Coin()},
         {"local_window_size", m.Coin() ? -1 : 2}},
        3);
  });
}

Built Recurrent(ModelBuilder& m, Id op, const std::string& node_type) {
  const std::string direction = m.OneOf({"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t size = m.Draw(1, 3);
  const int64_t gates = std::map<Name, int>{{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}.at(op);
  const int64_t steps = m.Draw(1, 4);
  const bool batch_first = m.Draw(0, 3) == 0;
  const Shape state = batch_first ? Shape{3, directions, size} : Shape{directions, 3, size};
  NameList inputs = {m.Data(batch_first ? Shape{3, steps, 2} : Shape{steps, 3, 2}),
                     m.Data({directions, gates * size, 2}),
                     m.Data({directions, gates * size, size}),
                     m.MaybeData({directions, 2 * gates * size}),
                     m.Coin() ? m.RandomInts({3}, 1, steps, kInt32) : "",
                     m.MaybeData(state)};
  Settings settings = {{"hidden_size", size}, {"direction", direction.c_str()}, {"layout", batch_first}};
  if (m.Draw(0, 2) == 0) settings.emplace_back("clip", 0.8);
  if (op == "GRU") settings.emplace_back("linear_before_reset", m.Coin());
  if (op == "GRU" && directions == 1 && m.Coin()) {
    settings.insert(settings.end(), {{"activations", NameList{"HardSigmoid", "LeakyRelu"}},
                                     {"activation_alpha", std::vector<float>{0.3F, 0.1F}},
                                     {"activation_beta", std::vector<float>{0.4F}}});
  }
  if (op == "LSTM") {
    inputs.insert(inputs.end(), {m.MaybeData(state), m.MaybeData({directions, 3 * size})});
    settings.emplace_back("input_forget", m.Draw(0, 3) == 0);
  }
  return m.Node(node_type, inputs, settings, op == "LSTM" ? 3 : 2);
}

void AddControlFlowCases(Cases& cases) {
  AddCases(cases, {"If"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data(m.DrawShape());
    const bool taken = m.Coin();
    const auto branch = [&](const char* inner) {
      return m.Subgraph(0, [&](const NameList&) { return NameList{m.Op(inner, {x})}; });
    };
    return Built(m.Op(op, {m.Int(taken ? 1 : 0, DataType::kBool)},
                      {{"then_branch", branch("Sin")}, {"else_branch", branch("Exp")}}),
                 m.Op(taken ? "Sin" : "Exp", {x}));
  });
  AddCases(cases, {"Loop"}, [](ModelBuilder& m, Id op) {
    const Name weight = m.Data({3, 3});
    const onnx::Graph body = m.Subgraph(3, [&](const NameList& in) {
      const Name next = m.Op("Tanh", {m.Op("MatMul", {in[2], weight})});
      return NameList{m.Op("Less", {in[0], m.Int(2)}), next, m.Op("Neg", {next})};
    });
    return m.Node(op, {m.Int(m.Draw(0, 5)), m.Int(1, DataType::kBool), m.Data({2, 3})}, {{"body", body}}, 2);
  });
  AddCases(cases, {"Scan"}, [](ModelBuilder& m, Id op) {
    const onnx::Graph body =
        m.Subgraph(2, [&](const NameList& in) { return NameList{m.Op("Sin", {m.Op("Add", in)}), m.Op("Mul", in)}; });
    return m.Node(op, {m.Data({3}), m.Data({3, 3})},
                  {{"body", body},
                   {"num_scan_inputs", 1},
                   {"scan_input_axes", m.DrawList(1, -2, 1)},
                   {"scan_output_axes", m.DrawList(1, -2, 1)},
                   {"scan_input_directions", m.DrawList(1, 0, 1)},
                   {"scan_output_directions", m.DrawList(1, 0, 1)}},
                  2);
  });
  AddCases(cases, {"Sequences"}, [](ModelBuilder& m, Id) {
    const Name rows = m.Op("SplitToSequence", {m.Data({2, 4, 3})}, {{"axis", 1}, {"keepdims", 0}});
    const Name pair = m.Op("SequenceConstruct", {m.Data({2, 3}), m.Data({2, 3})});
    const Name longer = m.Op("SequenceInsert", {rows, m.Op("SequenceAt", {pair, m.Int(m.Draw(-2, 1))}),
                                                m.Coin() ? m.Int(m.Draw(-4, 4)) : ""});
    return m.Op("ConcatFromSequence", {m.Op("SequenceErase", {longer, m.Int(m.Draw(-5, 4))})},
                {{"axis", m.Draw(-2, 1)}, {"new_axis", m.Coin()}});
  });
}

}  // namespace

void AddSequenceCases(Cases& cases) {
  AddAttentionCases(cases);
  AddCases(cases, {"GRU", "LSTM", "RNN"}, [](ModelBuilder& m, Id op) { return Recurrent(m, op, op); });
  AddCases(cases, {"com.microsoft.GRUTraining", "com.microsoft.LSTMTraining"},
           [](ModelBuilder& m, Id op) { return Recurrent(m, op.ends_with("GRUTraining") ? "GRU" : "LSTM", op); });
  AddControlFlowCases(cases);
}

}  // namespace ontrain::lowering
