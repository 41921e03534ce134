#include <algorithm>

#include "lowering/operators/attention.h"
#include "lowering/operators/common.h"
#include "lowering/scope.h"

// The attention operators of the com.microsoft domain.
namespace ontrain::lowering {
namespace {

// Here a scale of zero asks for the default.
std::optional<float> ScaleOf(const Call& call) {
  const float scale = call.Float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// Which keys a mask keeps. It holds ones and zeros, or each row's end and perhaps then each row's start.
Value KeptKeys(const Attention& attention, Value mask) {
  const int64_t batch = attention.queries.dim(0);
  const Value keys = attention.KeyPositions();
  if (mask.rank() == 1) {
    Check(mask.size() == batch || mask.size() == 2 * batch,
          "A mask of rank 1 must hold each row's end, or those and each row's start.");
    const auto bound = [&](int64_t offset) { return AlongAxis(ToInt64(Slice(mask, 0, offset, batch)), 0, 4); };
    const Value before_end = Less(keys, bound(0));
    return mask.size() == batch ? before_end : And(before_end, LessEqual(bound(batch), keys));
  }
  const Value kept = Less(ScalarLike(mask, 0), mask);
  if (mask.rank() == 2) return Unsqueeze(Unsqueeze(kept, 1), 1);
  if (mask.rank() == 3) return Unsqueeze(kept, 1);
  const int64_t queries = attention.queries.dim(2);
  return Slice(Slice(kept, 2, keys.size() - queries, queries), 3, 0, keys.size());
}

// What Attention and MultiHeadAttention do once they have their heads. The past may be null.
Attention::Result AttendWithMask(const Call& call, Attention& attention, Value past_keys, Value past_values,
                                 Value mask) {
  Graph& graph = call.graph();
  // An empty past may have any other sizes, where the model leaves them free.
  if (past_keys && past_keys.dim(2) > 0) {
    attention.keys = Concat({past_keys, attention.keys}, 2);
    attention.values = Concat({past_values, attention.values}, 2);
  }
  if (mask) {
    const Value hidden = graph.Float(call.Float("mask_filter_value", -10000));
    attention.AddBias(Select(KeptKeys(attention, mask), graph.Float(0), hidden));
  }
  if (call.Has(5)) attention.AddBias(call.Input(5));
  if (call.Flag("unidirectional") && attention.queries.dim(2) > 1) {
    attention.LimitDistance(attention.QueryPositions(graph.Int(past_keys ? past_keys.dim(2) : 0)), -1, 0);
  }
  return attention.Run();
}

void LowerAttention(Call& call) {
  const Value packed = AddOptional(MatMul(call.InputOfRank(0, 3), call.InputOfRank(1, 2)), call.Optional(2));
  Shape sizes = call.Ints("qkv_hidden_sizes");
  if (sizes.empty()) sizes.assign(3, packed.dim(2) / 3);
  Check(sizes.size() == 3, "Attribute \"qkv_hidden_sizes\" must have 3 numbers.");
  int64_t start = 0;
  const auto next = [&](int64_t size) {
    const Value part = Slice(packed, 2, start, size);
    start += size;
    return SplitHeads(part, call.Count("num_heads"));
  };
  Attention attention{next(sizes[0]), next(sizes[1]), next(sizes[2]), ScaleOf(call)};
  const auto past = [&](int part) { return call.Has(4) ? Pick(call.InputOfRank(4, 5), 0, part) : Value(); };
  call.Return(MergeHeads(AttendWithMask(call, attention, past(0), past(1), call.Optional(3)).output));
  if (call.Wants(1)) call.Set(1, Stack({attention.keys, attention.values}, 0));
}

void LowerMultiHeadAttention(Call& call) {
  const int64_t heads = call.Count("num_heads");
  int64_t bias_start = 0;
  // Part 0, 1 or 2 is the queries, the keys or the values: alone, or packed as [B, S, H, parts, D].
  const auto heads_of = [&](size_t part) {
    const size_t input = call.Input(0).rank() == 5 ? 0 : std::min<size_t>(part, call.Has(2) ? 2 : 1);
    Value x = call.Input(input);
    // Cached keys and values, which have had their bias.
    if (x.rank() == 4) return x;
    if (x.rank() == 5) x = MergeAxes(Pick(x, 3, static_cast<int64_t>(part - input)), 2, 4);
    if (call.Has(3)) x = AddOptional(x, Slice(call.Input(3), 0, bias_start, x.dim(-1)));
    bias_start += x.dim(-1);
    return SplitHeads(x, heads);
  };
  Attention attention{heads_of(0), heads_of(1), heads_of(2), ScaleOf(call)};
  const Attention::Result result =
      AttendWithMask(call, attention, call.Optional(6), call.Has(6) ? call.Input(7) : Value(), call.Optional(4));
  call.Return(MergeHeads(result.output));
  call.Set(1, attention.keys);
  call.Set(2, attention.values);
}

// From each row of x [B, G, T, D], the entries at `positions` [B or 1, 1, length].
Value TakePositions(Value x, Value positions) {
  Graph& graph = x.graph();
  const Value rows = Reshape(Arange(graph, x.dim(0) * x.dim(1)), {x.dim(0), x.dim(1), 1});
  return Gather(MergeAxes(x, 0, 3), (rows * graph.Int(x.dim(2))) + Minimum(positions, graph.Int(x.dim(2) - 1)), 0);
}

// A cache [B, G, length, D] with each row's `kept` [B, 1, 1] past entries, then the fresh ones, then zeros.
Value AppendToCache(Value past, Value fresh, Value kept, int64_t length) {
  Graph& graph = fresh.graph();
  const Value zeros = Full(graph, fresh.type(), {fresh.dim(0), fresh.dim(1), 1, fresh.dim(3)}, 0);
  const Value slots = Arange(graph, length);
  return TakePositions(Concat({past, fresh, zeros}, 2),
                       Select(Less(slots, kept), slots, slots - kept + graph.Int(past.dim(2))));
}

// How many positions a windowed cache has dropped when it has seen `length`. A full one drops all but a window.
Value Dropped(Value length, int64_t capacity, int64_t window) {
  Graph& graph = length.graph();
  const Value step = graph.Int(capacity - window + 1);
  return Maximum(length - graph.Int(window), graph.Int(0)) / step * step;
}

Attention GroupedHeads(const Call& call) {
  const int64_t heads = call.Count("num_heads");
  const int64_t groups = call.Count("kv_num_heads");
  if (call.Has(1)) {
    return {SplitHeads(call.Input(0), heads), SplitHeads(call.Input(1), groups), SplitHeads(call.Input(2), groups)};
  }
  const Value packed = SplitHeads(call.Input(0), heads + (2 * groups));
  return {Slice(packed, 1, 0, heads), Slice(packed, 1, heads, groups), Slice(packed, 1, heads + groups, groups)};
}

void NormalizeHeads(const Call& call, Attention& attention) {
  const float epsilon = call.Float("qk_norm_epsilon", 1e-6F);
  const auto normalized = [&](Value x, size_t input, std::string_view own_epsilon) {
    return LayerNorm(x, call.InputOfRank(input, 1), {}, call.Float(own_epsilon, epsilon), false);
  };
  attention.queries = normalized(attention.queries, 14, "q_norm_epsilon");
  attention.keys = normalized(attention.keys, 15, "k_norm_epsilon");
}

void LowerGroupQueryAttention(Call& call) {
  Graph& graph = call.graph();
  Attention attention = GroupedHeads(call);
  attention.scale = ScaleOf(call);
  attention.softcap = call.Float("softcap", 0);
  if (call.Has(14) || call.Has(15)) NormalizeHeads(call, attention);
  const int64_t batch = attention.queries.dim(0);
  const int64_t fresh = attention.queries.dim(2);
  const int64_t past = call.Has(3) ? call.InputOfRank(3, 4).dim(2) : 0;
  // Files for graph capture sum the mask for this. Reading it would tie the plan to one mask.
  const bool has_room = call.scope().job().options.cache_has_room;
  const int64_t total = past == 0 || has_room ? std::max(past, fresh) : call.ReadInt(6);
  const int64_t window = call.Int("local_window_size", -1);
  // A windowed cache is an ordinary one until it is full. One that cannot hold a window, as an empty one, grows.
  const bool drops = call.Flag("sliding_window_cache") && window > 0 && past >= window && total > past;
  Check(total >= fresh && (drops || total <= past + fresh), "The total length ", total, " does not fit ", past,
        " past and ", fresh, " new positions.");

  // Rows are padded on the right. A first prompt starts at position 0, and any later tokens end at the row's length.
  const Value lengths = Reshape(ToInt64(call.Input(5)), {batch, 1, 1, 1}) + graph.Int(1);
  const Value first = total == fresh
                          ? Full(graph, DataType::kInt64, {1, 1, 1, 1}, 0)
                          : CheckIndices(lengths - graph.Int(fresh), {total - fresh + 1, false, "past length"});
  const Value positions = attention.QueryPositions(first);
  if (call.Flag("do_rotary")) {
    const Value angles = call.Has(9) ? call.Input(9) : MergeAxes(positions, 1, 4);
    for (Value* x : {&attention.queries, &attention.keys}) {
      *x = RotateByPosition(*x, call.Input(7), call.Input(8), angles, call.Flag("rotary_interleaved"));
    }
  }
  const Value dropped = drops ? Dropped(first, past, window) : graph.Int(0);
  const int64_t seen = drops ? past + fresh : total;
  for (const size_t part : {0, 1}) {
    Value& x = part == 0 ? attention.keys : attention.values;
    if (past > 0) x = AppendToCache(call.Input(3 + part), x, Squeeze(first - dropped, 3), std::max(past, seen));
    const auto shifted = [&] {
      return TakePositions(x, Arange(graph, past) + Squeeze(Dropped(lengths, past, window) - dropped, 3));
    };
    call.Set(1 + part, drops ? shifted() : x);
    x = Slice(x, 2, 0, seen);
  }

  if (call.Has(10)) {
    if (drops) Fail(ErrorCode::kUnsupported, "A bias is not supported once a windowed cache is full.");
    attention.AddBias(Slice(call.Input(10), -1, 0, total));
  }
  attention.LimitDistance(positions - dropped, window > 0 ? window - 1 : -1, 0);
  attention.sinks = call.Int("smooth_softmax", 0) == 1 && !call.Has(11) ? graph.Float(0) : call.Optional(11);
  const Attention::Result result = attention.Run();
  call.Return(MergeHeads(result.output));
}

constexpr Operator kRows[] = {
    {"Attention", 1, "gwbnkg",
     "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional",
     LowerAttention, kMicrosoftDomain},
    {"GroupQueryAttention", 1, "gggkkncnnnkb--bb",
     "causal=1 do_rotary k_norm_epsilon kv_num_heads local_window_size num_heads q_norm_epsilon qk_norm_epsilon "
     "qk_output=0 rotary_interleaved scale sliding_window_cache smooth_softmax softcap",
     LowerGroupQueryAttention, kMicrosoftDomain},
    {"MultiHeadAttention", 1, "gggbngkk", "mask_filter_value num_heads scale unidirectional", LowerMultiHeadAttention,
     kMicrosoftDomain},
};

}  // namespace

Family FusedAttentionOperators() { return kRows; }

}  // namespace ontrain::lowering
