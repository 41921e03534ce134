#include "lowering/operators/common.h"

namespace ontrain::lowering {
namespace {

// One input position for each grid point, and its weight.
struct Tap {
  Value index;
  Value weight;
};

// Folds positions into [low, high], as between two mirrors.
Value Reflect(Value position, double low, double high) {
  const double span = high - low;
  if (span <= 0) return FullLike(position, 0);
  const Value phase = Apply(Function::kRemainder, {Abs(position - low), ScalarLike(position, 2 * span)});
  return high - Abs(phase - span);
}

// The weight of a tap at a distance up to 1, or from 1 to 2.
Value CubicWeight(Value distance, bool near) {
  constexpr double kA = -0.75;
  if (near) return ((((kA + 2) * distance) - (kA + 3)) * distance * distance) + 1.0;
  return kA * (((((distance - 5.0) * distance) + 8.0) * distance) - 4.0);
}

// The taps along one axis of `size` elements, for coordinates in which the axis runs from -1 to 1.
std::vector<Tap> AxisTaps(const Call& call, Value coordinates, int64_t size) {
  const std::string_view mode = call.String("mode", "linear");
  const std::string_view padding = call.String("padding_mode", "zeros");
  const bool cubic = mode.ends_with("cubic");
  const auto last = static_cast<double>(size - 1);
  const double margin = call.Flag("align_corners") ? 0 : 0.5;
  const auto padded = [&](Value position) {
    if (padding == "reflection") position = Reflect(position, -margin, last + margin);
    return Clamp(position, {0, static_cast<float>(last)});
  };
  const auto tap = [&](Value place, Value weight) -> Tap {
    const Value source = padded(place);
    return {ToInt64(source), padding == "zeros" ? Select(Equal(source, place), weight, ScalarLike(weight, 0)) : weight};
  };

  Value position = ((coordinates + 1.0) * ((last / 2) + margin)) - margin;
  if (padding != "zeros" && !cubic) position = padded(position);
  if (mode == "nearest") return {tap(Apply(Function::kRound, {Detach(position)}), FullLike(position, 1))};
  const Value floor = Apply(Function::kFloor, {Detach(position)});
  const Value fraction = position - floor;
  if (!cubic) return {tap(floor, 1.0 - fraction), tap(floor + 1.0, fraction)};
  return {tap(floor - 1.0, CubicWeight(fraction + 1.0, false)), tap(floor, CubicWeight(fraction, true)),
          tap(floor + 1.0, CubicWeight(1.0 - fraction, true)), tap(floor + 2.0, CubicWeight(2.0 - fraction, false))};
}

void LowerGridSample(Call& call) {
  Graph& graph = call.graph();
  const Value x = call.Input(0);
  const Value grid = call.InputOfRank(1, x.rank());
  const int spatial = x.rank() - 2;
  Check(spatial >= 1 && spatial <= 3 && grid.dim(-1) == spatial && grid.dim(0) == x.dim(0),
        "The grid must hold points of one to three coordinates for each image.");
  // Every combination of the axes' taps, with indices that count pixels through the whole batch.
  std::vector<Tap> taps = {{AlongAxis(Arange(graph, x.dim(0)), 0, x.rank() - 1), graph.Float(1)}};
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t size = x.dim(2 + axis);
    std::vector<Tap> combined;
    for (const Tap& inner : AxisTaps(call, Pick(grid, -1, spatial - 1 - axis), size)) {
      for (const Tap& outer : taps) {
        combined.push_back({(outer.index * graph.Int(size)) + inner.index, outer.weight * inner.weight});
      }
    }
    taps = combined;
  }
  const Value pixels = MergeAxes(ChannelsLast(ToFloat(x)), 0, x.rank() - 1);
  Value sum;
  for (const Tap& tap : taps) sum = AddOptional(Gather(pixels, tap.index, 0) * Unsqueeze(tap.weight, -1), sum);
  call.Return(Cast(ChannelsFirst(sum), x.type()));
}

constexpr Operator kRows[] = {
    Is(Kind::kAveraging,
       {"GridSample", 16, "gk",
        "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection",
        LowerGridSample}),
};

}  // namespace

Family GridSampleOperators() { return kRows; }

}  // namespace ontrain::lowering
