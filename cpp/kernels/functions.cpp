#include "kernels/functions.h"

#include <cmath>
#include <cstring>

#include "kernels/copy.h"
#include "kernels/integers.h"
#include "kernels/vector_math.h"
#include "kernels/xnnpack_kernels.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)
using Byte16 = uint8_t __attribute__((vector_size(16)));

const float* Floats(const StepCall& call, int operand) {
  return reinterpret_cast<const float*>(call.operands[operand]);
}

// Four bools as a mask, and back.
Int4 LoadMask(const std::byte* source) {
  int32_t bools = 0;
  std::memcpy(&bools, source, sizeof(bools));
  return (SplatInt(bools) & (Int4{1, 1 << 8, 1 << 16, 1 << 24} ^ ConstantInt(0))) > 0;
}

void StoreMask(std::byte* target, Int4 mask) {
  const auto bytes = __builtin_bit_cast(Byte16, mask);
  const Byte16 packed = __builtin_shufflevector(bytes, bytes, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12);
  const int32_t bools = __builtin_bit_cast(Int4, packed)[0] & 0x01010101;
  std::memcpy(target, &bools, sizeof(bools));
}

template <typename Compute>
[[gnu::always_inline]] inline void Fill(const StepCall& call, const Compute& compute) {
  auto* result = reinterpret_cast<float*>(call.result);
  const int count = call.count;
  for (int i = 0; i < count; i += kLanes) Store(result + i, compute(i));
}

template <auto kFunction>
[[gnu::flatten]] void Unary(const StepCall& call) {
  Fill(call, [x = Floats(call, 0)](int i) { return kFunction(Load(x + i)); });
}

template <auto kFunction>
[[gnu::flatten]] void Binary(const StepCall& call) {
  Fill(call, [a = Floats(call, 0), b = Floats(call, 1)](int i) { return kFunction(Load(a + i), Load(b + i)); });
}

// For one instruction, the loop's upkeep would cost as much as the work.
template <auto kFunction>
[[gnu::flatten]] void Arithmetic(const StepCall& call) {
  const float* a = Floats(call, 0);
  const float* b = Floats(call, 1);
  auto* result = reinterpret_cast<float*>(call.result);
  const auto step = [&](int i) { Store(result + i, kFunction(Load(a + i), Load(b + i))); };
  int left = call.count;
  for (constexpr int kRun = 8 * kLanes; left >= kRun; left -= kRun, a += kRun, b += kRun, result += kRun) {
    for (int i = 0; i < kRun; i += kLanes) step(i);
  }
  for (int i = 0; i < left; i += kLanes) step(i);
}

template <auto kFunction>
void Compare(const StepCall& call) {
  const float* a = Floats(call, 0);
  const float* b = Floats(call, 1);
  std::byte* result = call.result;
  for (int i = 0, count = call.count; i < count; i += kLanes)
    StoreMask(result + i, kFunction(Load(a + i), Load(b + i)));
}

template <float (*kFunction)(float)>
Float4 EachLane(Float4 x) {
  return Float4{kFunction(x[0]), kFunction(x[1]), kFunction(x[2]), kFunction(x[3])};
}

Float4 Power(Float4 base, Float4 exponent) {
  if (!Any(exponent != 2)) return base * base;
  for (int lane = 0; lane < kLanes; ++lane) base[lane] = std::pow(base[lane], exponent[lane]);
  return base;
}

Float4 Remainder(Float4 dividend, Float4 divisor) {
  for (int lane = 0; lane < kLanes; ++lane) dividend[lane] = std::fmod(dividend[lane], divisor[lane]);
  return dividend;
}

Float4 Sign(Float4 x) { return Select(Abs(x) > 0, WithSignOf(x, Splat(1)), Abs(x)); }

void Sigmoid(const StepCall& call) {
  xnnpack::kSigmoid(call.count * sizeof(float), Floats(call, 0), reinterpret_cast<float*>(call.result), nullptr);
}

void ClampFloats(const StepCall& call) {
  const Float4 low = Splat(call.step->bounds.low);
  const Float4 high = Splat(call.step->bounds.high);
  Fill(call, [=, x = Floats(call, 0)](int i) { return Clamp(Load(x + i), low, high); });
}

void ClampGradient(const StepCall& call) {
  const Float4 low = Splat(call.step->bounds.low);
  const Float4 high = Splat(call.step->bounds.high);
  Fill(call, [=, dy = Floats(call, 0), y = Floats(call, 1)](int i) {
    return Drop((Load(y + i) <= low) | (Load(y + i) >= high), Load(dy + i));
  });
}

void SelectFloats(const StepCall& call) {
  Fill(call, [condition = call.operands[0], a = Floats(call, 1), b = Floats(call, 2)](int i) {
    return Select(LoadMask(condition + i), Load(a + i), Load(b + i));
  });
}

void SelectIntegers(const StepCall& call) {
  const DataType type = call.step->type;
  for (int i = 0; i < call.count; ++i) {
    const std::byte* chosen = call.operands[call.operands[0][i] != std::byte{0} ? 1 : 2];
    WriteInteger(type, call.result, i, ReadInteger(type, chosen, i));
  }
}

void ComputeIntegers(const StepCall& call) {
  for (int i = 0; i < call.count; ++i) {
    const int64_t a = ReadInteger(call.operand_type, call.operands[0], i);
    const int64_t b = call.operands[1] == nullptr ? 0 : ReadInteger(call.operand_type, call.operands[1], i);
    WriteInteger(call.step->type, call.result, i, ApplyToIntegers(call.step->function, a, b));
  }
}

void Copy(const StepCall& call) {
  CopyBytes(call.result, call.operands[0], static_cast<size_t>(call.count) * SizeOf(call.operand_type));
}

void CastBoolsToFloats(const StepCall& call) {
  Fill(call, [bools = call.operands[0]](int i) { return Keep(LoadMask(bools + i), Splat(1)); });
}

void CastIntegersToFloats(const StepCall& call) {
  for (int i = 0; i < call.count; ++i) {
    const auto value = static_cast<float>(ReadInteger(call.operand_type, call.operands[0], i));
    std::memcpy(call.result + (i * sizeof(float)), &value, sizeof(float));
  }
}

void CastFloatsToBools(const StepCall& call) {
  for (int i = 0; i < call.count; i += kLanes) StoreMask(call.result + i, Load(Floats(call, 0) + i) != 0);
}

void CastFloatsToIntegers(const StepCall& call) {
  for (int i = 0; i < call.count; ++i)
    WriteInteger(call.step->type, call.result, i, SaturateToInt64(Floats(call, 0)[i]));
}

StepLoop CastLoop(DataType from, DataType to) {
  if (from == to) return Copy;
  if (to == DataType::kFloat32) return from == DataType::kBool ? CastBoolsToFloats : CastIntegersToFloats;
  if (from == DataType::kFloat32) return to == DataType::kBool ? CastFloatsToBools : CastFloatsToIntegers;
  return ComputeIntegers;
}

}  // namespace

StepLoop LoopOf(const Formula::Step& step, DataType operand_type) {
  if (step.function == Function::kCast) return CastLoop(operand_type, step.type);
  if (step.function == Function::kSelect) return step.type == DataType::kFloat32 ? SelectFloats : SelectIntegers;
  if (operand_type != DataType::kFloat32) return ComputeIntegers;
  // clang-format off
  switch (step.function) {
    case Function::kAdd: return Arithmetic<[](Float4 a, Float4 b) { return a + b; }>;
    case Function::kSubtract: return Arithmetic<[](Float4 a, Float4 b) { return a - b; }>;
    case Function::kMultiply: return Arithmetic<[](Float4 a, Float4 b) { return a * b; }>;
    case Function::kDivide: return Binary<[](Float4 a, Float4 b) { return a / b; }>;
    case Function::kRemainder: return Binary<Remainder>;
    case Function::kPower: return Binary<Power>;
    case Function::kMaximum: return Binary<Maximum>;
    case Function::kMinimum: return Binary<Minimum>;
    case Function::kNegate: return Unary<[](Float4 x) { return -x; }>;
    case Function::kAbs: return Unary<Abs>;
    case Function::kSign: return Unary<Sign>;
    case Function::kEqual: return Compare<[](Float4 a, Float4 b) -> Int4 { return a == b; }>;
    case Function::kLess: return Compare<[](Float4 a, Float4 b) -> Int4 { return a < b; }>;
    case Function::kLessEqual: return Compare<[](Float4 a, Float4 b) -> Int4 { return a <= b; }>;
    case Function::kExp: return Unary<Exp>;
    case Function::kLog: return Unary<Log>;
    case Function::kSqrt: return Unary<Sqrt>;
    case Function::kSin: return Unary<EachLane<sinf>>;
    case Function::kCos: return Unary<EachLane<cosf>>;
    case Function::kTan: return Unary<EachLane<tanf>>;
    case Function::kAtan: return Unary<EachLane<atanf>>;
    case Function::kTanh: return Unary<Tanh>;
    case Function::kErf: return Unary<Erf>;
    case Function::kFloor: return Unary<EachLane<floorf>>;
    case Function::kCeil: return Unary<EachLane<ceilf>>;
    case Function::kRound: return Unary<EachLane<nearbyintf>>;
    case Function::kSigmoid: return Sigmoid;
    case Function::kSoftplus: return Unary<Softplus>;
    case Function::kSilu: return Unary<Gated<LogisticGate>>;
    case Function::kGelu: return Unary<Gated<NormalGate>>;
    case Function::kGeluTanh: return Unary<Gated<TanhGate>>;
    case Function::kClamp: return ClampFloats;
    case Function::kSiluGradient: return Binary<GatedGradient<LogisticGate>>;
    case Function::kGeluGradient: return Binary<GatedGradient<NormalGate>>;
    case Function::kGeluTanhGradient: return Binary<GatedGradient<TanhGate>>;
    case Function::kClampGradient: return ClampGradient;
    case Function::kCast:
    case Function::kSelect:
    case Function::kCount: break;
  }
  // clang-format on
  return nullptr;
}

}  // namespace ontrain::kernels
