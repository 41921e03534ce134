#include "lowering/operators/attention.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "lowering/operators/common.h"
#include "lowering/positions.h"

namespace ontrain::lowering {
namespace {

// The input as [B, H, S, D], which it may be already.
Value HeadsOf(const Call& call, size_t input, std::string_view attribute) {
  return call.Input(input).rank() == 4 ? call.Input(input) : SplitHeads(call.Input(input), call.Count(attribute));
}

void ReturnLikeInput(Call& call, Value heads) { call.Return(call.Input(0).rank() == 4 ? heads : MergeHeads(heads)); }

// The keys past the end of a short mask are hidden.
void ApplyMask(Attention& attention, Value mask) {
  const bool is_bool = mask.type() == DataType::kBool;
  const int64_t key_count = attention.keys.dim(2);
  if (mask.rank() > 0 && mask.dim(-1) > 1 && mask.dim(-1) < key_count) {
    attention.AllowOnly(Less(attention.KeyPositions(), mask.graph().Int(mask.dim(-1))));
    Shape after(mask.rank());
    after.back() = key_count - mask.dim(-1);
    mask = PadWithZeros(mask, Shape(mask.rank()), after);
  }
  if (is_bool) {
    attention.AllowOnly(mask);
  } else {
    attention.AddBias(ToFloat(mask));
  }
}

void LowerAttention(Call& call) {
  Graph& graph = call.graph();
  Attention attention{HeadsOf(call, 0, "q_num_heads"), HeadsOf(call, 1, "kv_num_heads"),
                      HeadsOf(call, 2, "kv_num_heads"), call.OptionalFloat("scale"), call.Float("softcap", 0)};
  Value first_position = graph.Int(0);
  if (call.Has(4)) {
    attention.keys = Concat({call.Input(4), attention.keys}, 2);
    attention.values = Concat({call.Input(5), attention.values}, 2);
    first_position = graph.Int(call.Input(4).dim(2));
  }
  if (call.Has(3)) ApplyMask(attention, call.Input(3));
  if (call.Has(6)) {
    const Value lengths = AlongAxis(ToInt64(call.Input(6)), 0, 4);
    attention.AllowOnly(Less(attention.KeyPositions(), lengths));
    if (!call.Has(4)) first_position = lengths - graph.Int(attention.queries.dim(2));
  }
  attention.LimitDistance(attention.QueryPositions(first_position), call.Int("left_window_size", -1),
                          call.Flag("is_causal") ? 0 : call.Int("right_window_size", -1));
  const Attention::Result result = attention.Run();
  ReturnLikeInput(call, result.output);
  call.Set(1, attention.keys);
  call.Set(2, attention.values);
  call.Set(3, result.stages[std::clamp<int64_t>(call.Int("qk_matmul_output_mode", 0), 0, 3)]);
}

// A table's columns for `rotary_embedding_dim` features, or all of them.
Value RotaryTable(const Call& call, size_t input) {
  const int64_t features = call.Int("rotary_embedding_dim", 0);
  return features == 0 ? call.Input(input) : Slice(call.Input(input), -1, 0, features / 2);
}

void LowerRotaryEmbedding(Call& call) {
  const Value x = HeadsOf(call, 0, "num_heads");
  const Value cosines = RotaryTable(call, 1);
  const Value sines = RotaryTable(call, 2);
  const bool interleaved = call.Flag("interleaved");
  ReturnLikeInput(call, call.Has(3) ? RotateByPosition(x, cosines, sines, call.Input(3), interleaved)
                                    : Rotate(x, Unsqueeze(cosines, -3), Unsqueeze(sines, -3), interleaved));
}

void LowerMicrosoftRotaryEmbedding(Call& call) {
  Value x = call.Input(0);
  const Value cosines = RotaryTable(call, 2);
  Check(cosines.size() > 0, "The tables are empty.");
  if (x.rank() != 4) {
    x = SplitHeads(x, call.Int("num_heads", 0) == 0 ? x.dim(-1) / (2 * cosines.dim(-1)) : call.Count("num_heads"));
  }
  Value positions = ToInt64(call.Input(1));
  // A single number is where the sequence starts.
  if (positions.size() == 1) positions = Reshape(positions, {1, 1}) + Arange(call.graph(), x.dim(2));
  ReturnLikeInput(call, RotateByPosition(x, cosines, RotaryTable(call, 3), positions, call.Flag("interleaved")));
}

constexpr Operator kRows[] = {
    {"Attention", 23, "ggggggn",
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision "
     "left_window_size right_window_size",
     LowerAttention},
    {"RotaryEmbedding", 23, "gnnn", "interleaved num_heads rotary_embedding_dim", LowerRotaryEmbedding},
    // ONNX Runtime accepts `scale` and never applies it.
    {"RotaryEmbedding", 1, "gnnn", "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale",
     LowerMicrosoftRotaryEmbedding, kMicrosoftDomain},
};

}  // namespace

Value SplitHeads(Value x, int64_t heads) {
  Check(x.rank() == 3, "The shape ", x.shape(), " is not [batch, sequence, features].");
  return SwapAxes(SplitAxis(x, 2, heads), 1, 2);
}

Value MergeHeads(Value x) { return MergeAxes(SwapAxes(x, 1, 2), 2, 4); }

Value Rotate(Value x, Value cosines, Value sines, bool interleaved) {
  const int64_t pairs = cosines.dim(-1);
  const int last = x.rank() - 1;
  // With the two members of each pair along one axis, the whole turn is one elementwise formula.
  const int member_axis = interleaved ? -1 : -2;
  const Value paired = SplitAxis(Slice(x, last, 0, 2 * pairs), last, interleaved ? pairs : 2);
  const Value signs = x.graph().Constant(Tensor::FromFloats(interleaved ? Shape{2} : Shape{2, 1}, {-1, 1}));
  const Value turned = (paired * Unsqueeze(cosines, member_axis)) +
                       (Flip(paired, member_axis) * (Unsqueeze(sines, member_axis) * signs));
  Check(turned.shape() == paired.shape(), "The angles ", cosines.shape(), " do not fit the shape ", x.shape(), ".");
  const Value front = MergeAxes(turned, last, last + 2);
  const int64_t rest = x.dim(last) - (2 * pairs);
  return rest == 0 ? front : Concat({front, Slice(x, last, 2 * pairs, rest)}, last);
}

Value RotateByPosition(Value x, Value cosines, Value sines, Value positions, bool interleaved) {
  const Value rows =
      Unsqueeze(CheckIndices(positions, {cosines.dim(0), false, "position id", ExplainTooLong(cosines.dim(0))}), -2);
  return Rotate(x, Gather(cosines, rows, 0), Gather(sines, rows, 0), interleaved);
}

void Attention::AddBias(Value addend) { bias = bias ? bias + addend : addend; }

void Attention::AllowOnly(Value allowed) {
  Graph& graph = allowed.graph();
  bias = Select(allowed, bias ? bias : graph.Float(0), graph.Float(-kInfinity));
}

void Attention::LimitDistance(Value positions, int64_t before, int64_t after) {
  const auto distance = [&](int64_t limit) { return positions.graph().Int(std::min(limit, limits::kTensorElements)); };
  if (before >= 0) AllowOnly(LessEqual(positions - distance(before), KeyPositions()));
  if (after >= 0) AllowOnly(LessEqual(KeyPositions(), positions + distance(after)));
}

Value Attention::QueryPositions(Value first) const {
  return Unsqueeze(Arange(first.graph(), queries.dim(2)), 1) + first;
}

Value Attention::KeyPositions() const { return Arange(keys.graph(), keys.dim(2)); }

Attention::Result Attention::Run() const {
  Check(queries.rank() == 4 && keys.rank() == 4 && values.rank() == 4 && keys.dim(0) == queries.dim(0) &&
            Dimensions(keys.shape(), 0, 3) == Dimensions(values.shape(), 0, 3),
        "The queries ", queries.shape(), ", keys ", keys.shape(), " and values ", values.shape(), " do not match.");
  const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(queries.dim(3)));
  const Value products = MatMulByGroup(queries * factor, SwapAxes(keys, 2, 3));
  const Value capped = softcap == 0 ? products : Tanh(products / softcap) * softcap;
  const Value scores = AddOptional(capped, bias);
  Value probabilities;
  if (sinks) {
    const Value column = BroadcastTo(AlongAxis(sinks, 1, 4), Joined(Dimensions(scores.shape(), 0, 3), {1}));
    probabilities = Slice(Softmax(Concat({scores, column}, 3), 3), 3, 0, scores.dim(3));
  } else {
    probabilities = Softmax(scores, 3);
  }
  const bool fuses = softcap == 0 && !sinks && IsAttentionWorthFusing(queries, values);
  return {fuses ? FusedAttention(queries * factor, keys, values, bias) : MatMulByGroup(probabilities, values),
          {products, capped, scores, probabilities}};
}

Family AttentionOperators() { return kRows; }

}  // namespace ontrain::lowering
