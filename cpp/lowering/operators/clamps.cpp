#include "lowering/operators/clamps.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "lowering/operators/common.h"

namespace ontrain::lowering {
namespace {

// The dynamo exporter lists the enclosing modules and then the operation: "['', 'block', 'clamp_min_1']".
bool ComesFrom(const Call& call, std::string_view operation) {
  const std::string* scopes = onnx::FindMetadata(call.node().metadata, "pkg.torch.onnx.name_scopes");
  const size_t last = scopes == nullptr ? std::string::npos : scopes->rfind(" '");
  return last != std::string::npos && std::string_view(*scopes).substr(last + 2).starts_with(operation);
}

bool IsActivation(const Call& call, float low, float high) {
  if (ComesFrom(call, "hardtanh")) return true;
  // A parameter that starts on a bound must be able to leave it.
  return low == 0 && high == 6 && !IsTorchClamp(call) && !call.Input(0).base().node().is_stored();
}

// A float constant that bounds each element of x alike.
std::optional<float> ConstantBound(Value x, Value bound) {
  return x.is_float() && bound.is_float() && bound.rank() <= x.rank() ? ConstantNumber(bound) : std::nullopt;
}

}  // namespace

bool IsTorchClamp(const Call& call) { return ComesFrom(call, "clamp") || ComesFrom(call, "clip"); }

Value AtLeast(Value x, Value low) {
  const std::optional<float> bound = ConstantBound(x, low);
  return bound ? Clamp(x, {.low = *bound, .inclusive = true}) : Select(Equal(x, low), x, Maximum(x, low));
}

Value AtMost(Value x, Value high) {
  const std::optional<float> bound = ConstantBound(x, high);
  return bound ? Clamp(x, {.high = *bound, .inclusive = true}) : Select(Equal(x, high), x, Minimum(x, high));
}

void LowerClip(Call& call) {
  Value x = call.Input(0);
  const std::optional<float> low = call.Has(1) ? ConstantNumber(call.Input(1)) : call.Float("min", -kInfinity);
  const std::optional<float> high = call.Has(2) ? ConstantNumber(call.Input(2)) : call.Float("max", kInfinity);
  if (x.is_float() && low && high) {
    call.Return(Clamp(x, {std::min(*low, *high), *high, !IsActivation(call, *low, *high)}));
    return;
  }
  if (call.Has(1)) x = AtLeast(x, Reshape(call.Input(1), {}));
  if (call.Has(2)) x = AtMost(x, Reshape(call.Input(2), {}));
  call.Return(x);
}

}  // namespace ontrain::lowering
