#include <algorithm>
#include <string>

#include "lowering/operators/common.h"
#include "lowering/positions.h"
#include "lowering/scope.h"

namespace ontrain::lowering {
namespace {

constexpr float kEpsilon = 1e-5F;
constexpr float kMicrosoftEpsilon = 1e-12F;

// An input with one number for each channel of x, shaped to broadcast against it.
Value PerChannel(const Call& call, size_t input, Value x) {
  Check(call.Input(input).size() == x.dim(1), "Input ", input, " must have one number for each of ", x.dim(1),
        " channels.");
  return AlongAxis(call.Input(input), 1, x.rank());
}

bool UsesBatchStatistics(const Call& call) {
  const bool training_mode = call.opset() >= 14 ? call.Flag("training_mode") : call.Wants(1);
  if (training_mode && call.scope().IsFed(call.node().inputs[3])) return true;
  const auto& decide = call.scope().job().options.uses_batch_statistics;
  // A layer that was defined without a scale has a constant in its place, and so goes by its bias.
  return decide && decide(call.node(), call.Input(call.Input(1).node().constant ? 2 : 1));
}

void NormalizeByBatch(Call& call, float epsilon) {
  const Value x = call.Input(0);
  const int64_t count = x.dim(0) * Product(x.shape(), 2, x.rank());
  Check(count > 1, "Batch statistics need more than one value for each channel. Use a larger batch, or set ",
        "batchNorm: \"frozen\".");
  const BatchNormed normed = BatchNorm(ChannelsLast(x), call.Input(1), call.Input(2), epsilon);
  const float momentum = call.Float("momentum", 0.9F);
  call.Return(ChannelsFirst(normed.y));
  if (call.Wants(1)) call.Set(1, (call.Input(3) * momentum) + (normed.mean * (1 - momentum)));
  if (call.Wants(2)) call.Set(2, (call.Input(4) * momentum) + (normed.variance * (1 - momentum)));
  if (call.scope().IsFed(call.node().inputs[3])) return;

  Job& job = call.scope().job();
  const auto name_of = [&](size_t input) {
    const std::string* bound = job.BoundName(call.Input(input));
    return bound == nullptr ? call.node().inputs[input] : *bound;
  };
  job.batch_statistics.push_back({name_of(3), name_of(4), normed.mean, normed.variance, count, momentum});
}

void LowerBatchNormalization(Call& call) {
  const Value x = call.Input(0);
  const Value scale = PerChannel(call, 1, x);
  const Value bias = PerChannel(call, 2, x);
  const Value mean = PerChannel(call, 3, x);
  const Value variance = PerChannel(call, 4, x);
  const float epsilon = call.Float("epsilon", kEpsilon);
  if (UsesBatchStatistics(call)) {
    NormalizeByBatch(call, epsilon);
    return;
  }
  call.Return(((x - mean) * (scale / Sqrt(variance + epsilon))) + bias);
  call.Set(1, call.Input(3));
  call.Set(2, call.Input(4));
}

// Normalizes each of `groups` runs of channels, in each image.
Value NormalizeGroups(const Call& call, int64_t groups) {
  const Value x = call.Input(0);
  const Value rows = MergeAxes(SplitAxis(x, 1, groups), 2, x.rank() + 1);
  return LayerNorm(rows, {}, {}, call.Float("epsilon", kEpsilon), true);
}

void ReturnScaledByChannel(Call& call, Value normed) {
  call.Return(Reshape((normed * PerChannel(call, 1, normed)) + PerChannel(call, 2, normed), call.Input(0).shape()));
}

void LowerInstanceNormalization(Call& call) {
  ReturnScaledByChannel(call, NormalizeGroups(call, call.Input(0).dim(1)));
}

void LowerGroupNormalization(Call& call) {
  const Value normed = NormalizeGroups(call, call.Count("num_groups"));
  // Opset 18 has a scale for each group, though exporters wrote one for each channel there too.
  const bool by_group = call.opset() < 21 && call.Input(1).size() == normed.dim(1);
  ReturnScaledByChannel(call, by_group ? normed : Reshape(normed, call.Input(0).shape()));
}

// Over `axis` and all after it. The scale and the bias, which may be null, broadcast against x.
Value NormalizeFrom(Value x, int axis, Value scale, Value bias, float epsilon, bool centered) {
  const Value rows = MergeAxes(x, axis, x.rank());
  const Shape row_shape = Dimensions(x.shape(), axis, x.rank());
  const auto fits_row = [&](Value factor) { return !factor || factor.rank() <= std::ssize(row_shape); };
  if (fits_row(scale) && fits_row(bias)) {
    const auto as_row = [&](Value factor) {
      return factor ? Reshape(BroadcastTo(factor, row_shape), {rows.dim(-1)}) : factor;
    };
    return Reshape(LayerNorm(rows, as_row(scale), as_row(bias), epsilon, centered), x.shape());
  }
  return AddOptional(Reshape(LayerNorm(rows, {}, {}, epsilon, centered), x.shape()) * BroadcastTo(scale, x.shape()),
                     bias);
}

// The statistics that a layer normalization can give beside its result.
void SetMoments(Call& call, Value x, int axis, float epsilon, bool centered, size_t mean_output,
                size_t inverse_output) {
  if (!call.Wants(mean_output) && !call.Wants(inverse_output)) return;
  const Shape axes = AxesBetween(axis, x.rank());
  const Value mean = centered ? Mean(x, axes, true) : FullLike(Mean(x, axes, true), 0);
  const Value deviation = x - mean;
  call.Set(mean_output, mean);
  call.Set(inverse_output, 1.0 / Sqrt(Mean(deviation * deviation, axes, true) + epsilon));
}

template <bool kCentered>
void LowerLayerNormalization(Call& call) {
  const Value x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", -1), x.rank());
  const float epsilon = call.Float("epsilon", kEpsilon);
  call.Return(NormalizeFrom(x, axis, call.Input(1), call.Optional(2), epsilon, kCentered));
  SetMoments(call, x, axis, epsilon, kCentered, kCentered ? 1 : call.output_count(), kCentered ? 2 : 1);
}

template <bool kCentered>
void LowerSkipLayerNormalization(Call& call) {
  const Value sum = AddOptional(AddOptional(call.Input(0), call.Optional(kCentered ? 4 : 3)), call.Input(1));
  const int axis = NormalizeAxis(-1, sum.rank());
  const float epsilon = call.Float("epsilon", kMicrosoftEpsilon);
  call.Return(NormalizeFrom(sum, axis, call.Input(2), kCentered ? call.Optional(3) : Value(), epsilon, kCentered));
  SetMoments(call, sum, axis, epsilon, kCentered, 1, 2);
  call.Set(3, sum);
}

void LowerEmbedLayerNormalization(Call& call) {
  const Value ids = call.InputOfRank(0, 2);
  const Value positions = call.Has(8) ? call.Input(8) : Arange(call.graph(), ids.dim(1));
  const Value table = call.InputOfRank(3, 2);
  Value sum =
      AddOptional(Gather(call.InputOfRank(2, 2), ids, 0), Gather(table, positions, 0, ExplainTooLong(table.dim(0))));
  if (call.Has(1)) sum = AddOptional(sum, Gather(call.InputOfRank(4, 2), call.Input(1), 0));
  call.Return(NormalizeFrom(sum, 2, call.Input(5), call.Input(6), call.Float("epsilon", kMicrosoftEpsilon), true));
  call.Set(1, call.Has(7) ? Sum(Cast(call.InputOfRank(7, 2), DataType::kInt32), {1}, false)
                          : Full(call.graph(), DataType::kInt32, {ids.dim(0)}, 0));
  call.Set(2, sum);
}

void LowerLpNormalization(Call& call) {
  const Value x = call.Input(0);
  const Shape axes = {call.Int("axis", -1)};
  const Value norm = call.Int("p", 2) == 1 ? Sum(Abs(x), axes, true) : RootOfNorm(Sum(x * x, axes, true), 2);
  call.Return(x / OneIfZero(norm));
}

void LowerMeanVarianceNormalization(Call& call) {
  const Value x = call.Input(0);
  const Shape axes = NormalizeAxes(call.Find("axes") == nullptr ? Shape{0, 2, 3} : call.Ints("axes"), x.rank());
  const Value deviation = x - Mean(x, axes, true);
  call.Return(deviation / (RootOfNorm(Mean(deviation * deviation, axes, true), 2) + call.Float("epsilon", 1e-9F)));
}

void LowerLrn(Call& call) {
  const Value x = ChannelsLast(call.Input(0));
  const int64_t size = call.Count("size");
  const int64_t channels = x.dim(-1);
  // Each pixel's channels are pooled as a one-dimensional image.
  const int64_t before = std::min((size - 1) / 2, channels);
  const Window window{{before + 1 + std::min(size / 2, channels)}, {1}, {1}, {before}};
  const Value sums = Reshape(SumPool(Unsqueeze(MergeAxes(x * x, 0, x.rank() - 1), 2), window, {channels}), x.shape());
  const Value base = (sums * (call.Float("alpha", 1e-4F) / static_cast<double>(size))) + call.Float("bias", 1);
  call.Return(ChannelsFirst(x * Power(base, ScalarLike(x, -call.Float("beta", 0.75F)))));
}

// `stash_type` asks for statistics in a type that is computed as float32 anyway.
constexpr Operator kRows[] = {
    Is(Kind::kNormalization,
       {"BatchNormalization", 7, "gbbrr", "epsilon momentum spatial=1 training_mode", LowerBatchNormalization}),
    Is(Kind::kNormalization,
       {"GroupNormalization", 18, "gbb", "epsilon num_groups stash_type", LowerGroupNormalization}),
    Is(Kind::kNormalization, {"InstanceNormalization", 6, "gbb", "epsilon", LowerInstanceNormalization}),
    // ONNX Runtime wrote this operator into files long before opset 17 defined it.
    Is(Kind::kNormalization,
       {"LayerNormalization", 1, "gbb", "axis epsilon stash_type", LowerLayerNormalization<true>}),
    Is(Kind::kNormalization, {"LpNormalization", 1, "g", "axis p=1|2", LowerLpNormalization}),
    Is(Kind::kNormalization, {"LRN", 1, "g", "alpha beta bias size", LowerLrn}),
    Is(Kind::kNormalization, {"MeanVarianceNormalization", 9, "g", "axes epsilon", LowerMeanVarianceNormalization}),
    Is(Kind::kNormalization, {"RMSNormalization", 23, "gb", "axis epsilon stash_type", LowerLayerNormalization<false>}),
    Is(Kind::kNormalization,
       {"SimplifiedLayerNormalization", 1, "gb", "axis epsilon stash_type", LowerLayerNormalization<false>}),
    {"EmbedLayerNormalization", 1, "nnwwwbbnn", "epsilon mask_index_type", LowerEmbedLayerNormalization,
     kMicrosoftDomain},
    Is(Kind::kNormalization, {"SimplifiedLayerNormalization", 1, "gb", "axis epsilon stash_type",
                              LowerLayerNormalization<false>, kMicrosoftDomain}),
    Is(Kind::kNormalization,
       {"SkipLayerNormalization", 1, "ggbbb", "epsilon", LowerSkipLayerNormalization<true>, kMicrosoftDomain}),
    Is(Kind::kNormalization, {"SkipSimplifiedLayerNormalization", 1, "ggbb", "epsilon",
                              LowerSkipLayerNormalization<false>, kMicrosoftDomain}),
};

}  // namespace

Family NormalizationOperators() { return kRows; }

}  // namespace ontrain::lowering
