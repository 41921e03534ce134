#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "lowering/operators/common.h"

// Resizing is separable: along one axis at a time, each output is a weighted sum of a few inputs.
namespace ontrain::lowering {
namespace {

struct AxisResize {
  int axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
  // The part of the input that tf_crop_and_resize reads, as fractions.
  double crop_begin = 0;
  double crop_end = 1;
};

// Upsample, and Resize before opset 11, have neither coordinate nor rounding modes.
bool IsLegacy(const Call& call) { return call.opset() < 11 || call.row().name == "Upsample"; }

std::string_view CoordinateMode(const Call& call) {
  return call.String("coordinate_transformation_mode", IsLegacy(call) ? "asymmetric" : "half_pixel");
}

// Where in the input an output element lies.
double SourcePosition(std::string_view mode, const AxisResize& resize, int64_t output) {
  const auto x = static_cast<double>(output);
  const auto from = static_cast<double>(resize.from);
  const auto to = static_cast<double>(resize.to);
  if (mode == "asymmetric") return x / resize.scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5) / resize.scale;
  if (mode == "align_corners") return to == 1 ? 0 : x * (from - 1) / (to - 1);
  if (mode == "tf_crop_and_resize") {
    const double fraction = to == 1 ? 0.5 : x / (to - 1);
    return (resize.crop_begin + (fraction * (resize.crop_end - resize.crop_begin))) * (from - 1);
  }
  if (mode == "pytorch_half_pixel" && to == 1) return 0;
  const double shift = mode == "half_pixel_symmetric" ? (from - (to / resize.scale)) / 2 : 0;
  return shift + ((x + 0.5) / resize.scale) - 0.5;
}

int64_t ClampedIndex(double position, int64_t size) {
  return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(size - 1)));
}

Value ResizeNearest(const Call& call, Value x, const AxisResize& resize) {
  const std::string_view coordinates = CoordinateMode(call);
  const std::string_view legacy_rounding = resize.scale < 1 ? "ceil" : "floor";
  const std::string_view rounding =
      call.String("nearest_mode", IsLegacy(call) ? legacy_rounding : "round_prefer_floor");
  const auto source = [&](int64_t output) {
    // In float32, a position that should be whole or a half is exactly that.
    const double position = static_cast<float>(SourcePosition(coordinates, resize, output));
    if (rounding == "floor") return ClampedIndex(std::floor(position), resize.from);
    if (rounding == "ceil") return ClampedIndex(std::ceil(position), resize.from);
    return ClampedIndex(rounding == "round_prefer_ceil" ? std::floor(position + 0.5) : std::ceil(position - 0.5),
                        resize.from);
  };
  return Gather(x, TabulateInts(x.graph(), resize.to, source), resize.axis);
}

double CubicWeight(double distance, double a) {
  if (distance <= 1) return ((((a + 2) * distance) - (a + 3)) * distance * distance) + 1;
  return distance < 2 ? a * (((((distance - 5) * distance) + 8) * distance) - 4) : 0;
}

Value Interpolate(const Call& call, Value x, const AxisResize& resize) {
  Graph& graph = call.graph();
  const std::string_view coordinates = CoordinateMode(call);
  const bool cubic = call.String("mode", "") == "cubic";
  const double coefficient = call.Float("cubic_coeff_a", -0.75F);
  const bool exclude_outside = call.Flag("exclude_outside");
  // Antialiasing widens the filter by as much as the image shrinks.
  const double stretch = call.Flag("antialias") ? std::max(1.0, 1 / resize.scale) : 1;
  const double radius = (cubic ? 2 : 1) * stretch;
  const auto taps = static_cast<int64_t>(std::ceil(2 * radius));

  // Entry i of a table [taps, to].
  const auto position = [&](int64_t i) { return SourcePosition(coordinates, resize, i % resize.to); };
  const auto tap = [&](int64_t i) {
    const int64_t row = i / resize.to;
    return std::floor(position(i) - radius) + static_cast<double>(1 + row);
  };
  const auto weight = [&](int64_t i) {
    if (exclude_outside && (tap(i) < 0 || tap(i) >= static_cast<double>(resize.from))) return 0.0;
    const double distance = std::abs(tap(i) - position(i)) / stretch;
    return cubic ? CubicWeight(distance, coefficient) : std::max(0.0, 1 - distance);
  };
  const auto source = [&](int64_t i) { return ClampedIndex(tap(i), resize.from); };
  const Value sources = Reshape(TabulateInts(graph, taps * resize.to, source), {taps, resize.to});
  Value weights = Reshape(TabulateFloats(graph, taps * resize.to, weight), {taps, resize.to});
  weights = weights / OneIfZero(Sum(weights, {0}, false));

  Value sum;
  for (int64_t row = 0; row < taps; ++row) {
    const Value term =
        Gather(x, Pick(sources, 0, row), resize.axis) * AlongAxis(Pick(weights, 0, row), resize.axis, x.rank());
    sum = AddOptional(term, sum);
  }
  return sum;
}

int64_t UsableSize(double size) {
  Check(size >= 0 && size <= static_cast<double>(limits::kTensorElements), "The size ", size, " is not usable.");
  return static_cast<int64_t>(size);
}

void ApplyScales(const Call& call, const std::vector<float>& scales, std::vector<AxisResize>& resizes) {
  Check(scales.size() == resizes.size(), "There must be one scale for each of ", resizes.size(), " axes.");
  for (size_t i = 0; i < resizes.size(); ++i) {
    Check(scales[i] > 0, "The scale ", scales[i], " is not positive.");
    const float size = scales[i] * static_cast<float>(resizes[i].from);
    if (scales[i] < 1 && size != std::floor(size) && CoordinateMode(call) == "align_corners") {
      Fail(ErrorCode::kUnsupported,
           "Shrinking to a fractional size with align_corners gives different values in ONNX's ",
           "definition and in ONNX Runtime. Export the model with the output's size instead of a scale.");
    }
    resizes[i].scale = scales[i];
    resizes[i].to = UsableSize(size);
  }
}

void ApplySizes(const Call& call, const Shape& sizes, std::vector<AxisResize>& resizes) {
  Check(sizes.size() == resizes.size(), "There must be one size for each of ", resizes.size(), " axes.");
  double least = kInfinity;
  double most = 0;
  for (size_t i = 0; i < resizes.size(); ++i) {
    AxisResize& resize = resizes[i];
    resize.to = UsableSize(static_cast<double>(sizes[i]));
    if (resize.from > 0) resize.scale = static_cast<double>(resize.to) / static_cast<double>(resize.from);
    least = std::min(least, resize.scale);
    most = std::max(most, resize.scale);
  }
  const std::string_view policy = call.String("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch") return;
  for (AxisResize& resize : resizes) {
    resize.scale = policy == "not_larger" ? least : most;
    resize.to = UsableSize(std::round(resize.scale * static_cast<double>(resize.from)));
  }
}

std::vector<AxisResize> ReadResizes(const Call& call, Value x) {
  const Shape axes = call.Ints("axes").empty() ? Iota(x.rank()) : NormalizeAxes(call.Ints("axes"), x.rank());
  std::vector<AxisResize> resizes;
  for (const int64_t axis : axes) resizes.push_back({static_cast<int>(axis), x.dim(axis)});
  if (IsLegacy(call)) {
    ApplyScales(call, call.Has(1) ? call.ReadFloats(1) : call.Floats("scales"), resizes);
  } else if (call.Has(2) && call.Input(2).size() > 0) {
    ApplyScales(call, call.ReadFloats(2), resizes);
  } else {
    ApplySizes(call, call.ReadInts(3), resizes);
  }
  if (CoordinateMode(call) != "tf_crop_and_resize") return resizes;
  const std::vector<float> crop = call.ReadFloats(1);
  Check(crop.size() == 2 * resizes.size() &&
            std::all_of(crop.begin(), crop.end(), [](float end) { return std::isfinite(end); }),
        "The region must have a start and an end for each axis.");
  for (size_t i = 0; i < resizes.size(); ++i) {
    resizes[i].crop_begin = crop[i];
    resizes[i].crop_end = crop[resizes.size() + i];
  }
  return resizes;
}

void LowerResize(Call& call) {
  const bool nearest = call.String("mode", "nearest") == "nearest";
  const std::string_view coordinates = CoordinateMode(call);
  Value x = nearest ? call.Input(0) : ToFloat(call.Input(0));
  Value inside;
  for (const AxisResize& resize : ReadResizes(call, x)) {
    if (resize.to == resize.from && resize.scale == 1 && resize.crop_begin == 0 && resize.crop_end == 1) continue;
    Check(resize.from > 0, "An empty axis cannot grow.");
    x = nearest || resize.to == 0 ? ResizeNearest(call, x, resize) : Interpolate(call, x, resize);
    if (coordinates != "tf_crop_and_resize") continue;
    const auto is_inside = [&](int64_t output) -> int64_t {
      const double position = SourcePosition(coordinates, resize, output);
      return position >= 0 && position <= static_cast<double>(resize.from - 1) ? 1 : 0;
    };
    const Value along =
        AlongAxis(Cast(TabulateInts(call.graph(), resize.to, is_inside), DataType::kBool), resize.axis, x.rank());
    inside = inside ? And(inside, along) : along;
  }
  if (inside) x = Select(inside, x, ScalarLike(x, call.Float("extrapolation_value", 0)));
  call.Return(Cast(x, call.Input(0).type()));
}

constexpr Operator kRows[] = {
    Is(Kind::kAveraging, {"Resize", 10, "gc", "mode=nearest|linear", LowerResize}),
    Is(Kind::kAveraging,
       {"Resize", 11, "gccc",
        "antialias axes "
        "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
        "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize cubic_coeff_a exclude_outside extrapolation_value "
        "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
        "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
        LowerResize}),
    Is(Kind::kAveraging, {"Upsample", 7, "gc", "mode=nearest|linear scales", LowerResize}),
};

}  // namespace

Family ResizeOperators() { return kRows; }

}  // namespace ontrain::lowering
