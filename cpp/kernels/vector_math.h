#pragma once

#include <cstddef>
#include <limits>

#include "kernels/simd.h"

// Elementary functions on four lanes. All propagate NaN, and give their limit at infinity. The polynomials are minimax
// fits of the relative error, with the highest power first.
namespace ontrain::simd {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kSmallestNormal = std::numeric_limits<float>::min();
// ln 2 in two parts, the first so short that its products with exponents are exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

inline Float4 One() { return Constant(1); }

template <size_t kSize>
[[gnu::always_inline]] inline Float4 Polynomial(Float4 x, const float (&coefficients)[kSize]) {
  Float4 sum = Constant(coefficients[0]);
  for (size_t i = 1; i < kSize; ++i) sum = MultiplyAdd(sum, x, Constant(coefficients[i]));
  return sum;
}

inline Float4 WithSignOf(Float4 sign, Float4 magnitude) {
  return FromBits(Bits(magnitude) | (Bits(sign) & ConstantInt(INT32_MIN)));
}
inline Float4 ZeroIfSubnormal(Float4 x) { return Drop(Abs(x) < Constant(kSmallestNormal), x); }

// exp(x) = fraction * power, a power of two.
struct ExpParts {
  Float4 fraction;
  Float4 power;
};

inline ExpParts SplitExp(Float4 x) {
  // Adding this rounds to an integer, and leaves it in the low bits with the bias of an exponent.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kSeries[] = {0.00138146174F, 0.00836871937F, 0.041668389F, 0.166665211F, 0.49999994F, 1, 1};
  const Float4 rounded = MultiplyAdd(x, Constant(1.44269504F), Constant(kRounder));
  const Float4 n = rounded - Constant(kRounder);
  const Float4 rest = NegatedMultiplyAdd(n, Constant(kLn2Low), NegatedMultiplyAdd(n, Constant(kLn2High), x));
  return {Polynomial(rest, kSeries), FromBits(Bits(rounded) << 23)};
}

// Below this, exp is taken to be zero: subnormal numbers are slow, and WebAssembly cannot flush them.
inline constexpr float kLeastExponent = -87.3365F;

// For x <= 0.
inline Float4 ExpOfNonPositive(Float4 x) {
  const Int4 vanishes = x < Constant(kLeastExponent);
  const ExpParts parts = SplitExp(Drop(vanishes, x));
  return Drop(vanishes, parts.fraction * parts.power);
}

inline Float4 Exp(Float4 x) {
  const Int4 finite = x <= Constant(88.72283F);
  const Int4 normal = finite & (x >= Constant(kLeastExponent));
  const ExpParts parts = SplitExp(Keep(normal, x));
  // 2^128 overflows, so the exponent is added to the fraction's own.
  const Float4 value = FromBits(Bits(parts.fraction) + (Bits(parts.power) - Bits(One())));
  return Select(finite, Keep(normal, value), x + Constant(kInfinity));
}

// For finite, normal x > 0: log(x * 2^shift).
inline Float4 LogOfNormal(Float4 x, Int4 shift) {
  const Int4 root_of_half = Bits(Constant(0.70710678F));
  constexpr float kSeries[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
  const Int4 offset = Bits(Abs(x)) - root_of_half;
  const Float4 exponent = ToFloat((offset >> 23) + shift);
  const Float4 f = FromBits((offset & ConstantInt(0x7fffff)) + root_of_half) - One();
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const Float4 s = f / (f + Constant(2));
  const Float4 squared = s * s;
  const Float4 log = NegatedMultiplyAdd(s, NegatedMultiplyAdd(squared, Polynomial(squared, kSeries), f), f);
  return MultiplyAdd(exponent, Constant(kLn2High), MultiplyAdd(exponent, Constant(kLn2Low), log));
}

inline Float4 Log(Float4 x) {
  const Int4 subnormal = x < Constant(kSmallestNormal);
  const Float4 log = LogOfNormal(Select(subnormal, x * 0x1p23F, x), subnormal & -23);
  // The square root is right for the rest but zero: NaN below it, and infinity at infinity.
  const Float4 special = Select(x == 0, Constant(-kInfinity), Sqrt(x));
  return Select((x > 0) & (x < kInfinity), log, special);
}

inline Float4 Softplus(Float4 x) {
  const Float4 e = ExpOfNonPositive(-Abs(x));
  const Float4 sum = e + One();
  // The quotient restores what rounding the sum lost.
  return Max(x, Float4{}) + (LogOfNormal(sum, Int4{}) + ((e - (sum - One())) / sum));
}

inline Float4 Tanh(Float4 x) {
  constexpr float kSeries[] = {-0.00570490817F, 0.0206390191F, -0.0537396967F, 0.133314416F, -0.333332807F};
  const Float4 size = Abs(x);
  const Float4 squared = x * x;
  const Float4 near = MultiplyAdd(size * squared, Polynomial(squared, kSeries), size);
  const Float4 e = ExpOfNonPositive(-(size + size));
  return WithSignOf(x, Select(size < Constant(0.625F), near, (One() - e) / (One() + e)));
}

// The normal distribution's mass beyond `distance`, divided by exp(-distance^2 / 2).
inline Float4 ScaledNormalTail(Float4 distance) {
  constexpr float kSeries[] = {0.0351487771F, -0.135021552F, 0.138945773F, -0.00315528433F,
                               0.104637988F,  0.10991741F,   0.124861762F, 0.124665216F};
  const Float4 t = One() / MultiplyAdd(distance, Constant(0.3125F), One());
  return t * Polynomial(t, kSeries);
}

inline Float4 Erf(Float4 x) {
  constexpr float kSeries[] = {-0.000620318577F, 0.00503216917F, -0.0267914552F,
                               0.112824552F,     -0.376125515F,  0.128379151F};
  const Float4 size = Abs(x);
  const Float4 squared = x * x;
  const Float4 near = MultiplyAdd(size, Polynomial(squared, kSeries), size);
  const Float4 tail = ExpOfNonPositive(-squared) * ScaledNormalTail(size * Constant(1.41421356F));
  return WithSignOf(x, Select(size < Constant(0.875F), near, NegatedMultiplyAdd(tail, Constant(2), One())));
}

// SiLU and both GELUs are x * gate(x), for a gate that rises from 0 to 1.
struct Gate {
  Float4 value;
  Float4 slope;
};

// Every gate is flat beyond this. Stopping there keeps infinity * 0 out of the products.
inline constexpr float kGateReach = 100;

inline Gate LogisticGate(Float4 x) {
  const Float4 e = ExpOfNonPositive(-Abs(x));
  const Float4 upper = One() / (e + One());
  const Float4 lower = e * upper;
  return {Select(x < 0, lower, upper), lower * upper};
}

inline Gate NormalGate(Float4 x) {
  const Float4 bell = ExpOfNonPositive(x * x * Constant(-0.5F));
  const Float4 tail = bell * ScaledNormalTail(Abs(x));
  return {Select(x < 0, tail, One() - tail), bell * Constant(0.39894228F)};
}

// (1 + tanh(u)) / 2 is the logistic function of 2u.
inline Gate TanhGate(Float4 x) {
  constexpr float kLinear = 1.59576912F;
  constexpr float kCubic = 0.0713548163F;
  const Float4 squared = x * x;
  const Gate gate = LogisticGate(x * MultiplyAdd(squared, Constant(kCubic), Constant(kLinear)));
  return {gate.value, gate.slope * MultiplyAdd(squared, Constant(3 * kCubic), Constant(kLinear))};
}

template <Gate (*kGate)(Float4)>
Float4 Gated(Float4 x) {
  return ZeroIfSubnormal(Max(x, Constant(-kGateReach)) * kGate(x).value);
}

template <Gate (*kGate)(Float4)>
Float4 GatedGradient(Float4 dy, Float4 x) {
  const Float4 near = Clamp(x, Constant(-kGateReach), Constant(kGateReach));
  const Gate gate = kGate(near);
  return ZeroIfSubnormal(dy * MultiplyAdd(near, gate.slope, gate.value));
}

// Unlike Min and Max, these propagate NaN from either side: a lane of all ones is one.
inline Float4 Maximum(Float4 a, Float4 b) { return FromBits(Bits(Max(a, b)) | IsNan(b)); }
inline Float4 Minimum(Float4 a, Float4 b) { return FromBits(Bits(Min(a, b)) | IsNan(b)); }

// The sum of term(index, lanes) over the vectors of [0, count). A term's unused lanes are ignored. Short blocks are
// summed in single precision, and the blocks in double.
template <typename Term>
[[gnu::always_inline]] inline float SumOfTerms(int count, const Term& term) {
  constexpr int kBlock = 256;
  constexpr int kPair = 2 * kLanes;
  double total = 0;
  int index = 0;
  while (index < count) {
    const int end = count - index < kBlock ? count : index + kBlock;
    Float4 even = {};
    Float4 odd = {};
    for (; index + kPair <= end; index += kPair) {
      even += term(index, kLanes);
      odd += term(index + kLanes, kLanes);
    }
    for (; index < end; index += kLanes) even += Keep(Int4{0, 1, 2, 3} < end - index, term(index, end - index));
    total += SumOfLanes(even + odd);
  }
  return static_cast<float>(total);
}

}  // namespace ontrain::simd
