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

template <size_t kSize>
[[gnu::always_inline]] inline Float4 Polynomial(Float4 x, const float (&coefficients)[kSize]) {
  Float4 sum = Splat(coefficients[0]);
  for (size_t i = 1; i < kSize; ++i) sum = MultiplyAdd(sum, x, Splat(coefficients[i]));
  return sum;
}

inline Float4 WithSignOf(Float4 sign, Float4 magnitude) { return FromBits(Bits(magnitude) | (Bits(sign) & INT32_MIN)); }
inline Float4 ZeroIfSubnormal(Float4 x) { return Drop(Abs(x) < kSmallestNormal, x); }

// exp(x) = fraction * 2^n. The low bits of `biased_exponent` are n + 127.
struct ExpParts {
  Float4 fraction;
  Int4 biased_exponent;
};

inline ExpParts SplitExp(Float4 x) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kSeries[] = {0.00138146174F, 0.00836871937F, 0.041668389F, 0.166665211F, 0.49999994F, 1, 1};
  const Float4 rounded = MultiplyAdd(x, Splat(1.44269504F), Splat(kRounder));
  const Float4 n = rounded - kRounder;
  const Float4 rest = NegatedMultiplyAdd(n, Splat(kLn2Low), NegatedMultiplyAdd(n, Splat(kLn2High), x));
  return {Polynomial(rest, kSeries), Bits(rounded) & 0x1ff};
}

// Below this, exp is taken to be zero: subnormal numbers are slow, and WebAssembly cannot flush them.
inline constexpr float kLeastExponent = -87.3365F;

// For x <= 0.
inline Float4 ExpOfNonPositive(Float4 x) {
  const Int4 vanishes = x < kLeastExponent;
  const ExpParts parts = SplitExp(Drop(vanishes, x));
  return Drop(vanishes, parts.fraction * FromBits(parts.biased_exponent << 23));
}

inline Float4 Exp(Float4 x) {
  const Int4 finite = x <= 88.72283F;
  const Int4 normal = finite & (x >= kLeastExponent);
  const ExpParts parts = SplitExp(Keep(normal, x));
  // 2^128 is no float, so the exponent is added to the fraction's own.
  const Float4 value = FromBits(Bits(parts.fraction) + ((parts.biased_exponent - 127) * (1 << 23)));
  return Select(finite, Keep(normal, value), x + kInfinity);
}

// For finite, normal x > 0: log(x * 2^shift).
inline Float4 LogOfNormal(Float4 x, Int4 shift) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  constexpr float kSeries[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
  const Int4 offset = (Bits(x) & INT32_MAX) - kRootOfHalf;
  const Float4 exponent = ToFloat((offset >> 23) + shift);
  const Float4 f = FromBits((offset & 0x7fffff) + kRootOfHalf) - 1;
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const Float4 s = f / (f + 2);
  const Float4 squared = s * s;
  const Float4 log = NegatedMultiplyAdd(s, NegatedMultiplyAdd(squared, Polynomial(squared, kSeries), f), f);
  return MultiplyAdd(exponent, Splat(kLn2High), MultiplyAdd(exponent, Splat(kLn2Low), log));
}

inline Float4 Log(Float4 x) {
  const Int4 subnormal = x < kSmallestNormal;
  const Float4 log = LogOfNormal(Select(subnormal, x * 0x1p23F, x), subnormal & -23);
  // The square root is right for the rest but zero: NaN below it, and infinity at infinity.
  const Float4 special = Select(x == 0, Splat(-kInfinity), Sqrt(x));
  return Select((x > 0) & (x < kInfinity), log, special);
}

inline Float4 Sigmoid(Float4 x) {
  const Float4 e = ExpOfNonPositive(-Abs(x));
  return Select(x < 0, e, Splat(1)) / (e + 1);
}

inline Float4 Softplus(Float4 x) {
  const Float4 e = ExpOfNonPositive(-Abs(x));
  const Float4 sum = e + 1;
  // The quotient restores what rounding the sum lost.
  return Max(x, Float4{}) + (LogOfNormal(sum, Int4{}) + ((e - (sum - 1)) / sum));
}

inline Float4 Tanh(Float4 x) {
  constexpr float kSeries[] = {-0.00570490817F, 0.0206390191F, -0.0537396967F, 0.133314416F, -0.333332807F};
  const Float4 size = Abs(x);
  const Float4 squared = x * x;
  const Float4 near = MultiplyAdd(size * squared, Polynomial(squared, kSeries), size);
  const Float4 e = ExpOfNonPositive(size * -2);
  return WithSignOf(x, Select(size < 0.625F, near, (1 - e) / (1 + e)));
}

// The normal distribution's mass beyond `distance`, divided by exp(-distance^2 / 2).
inline Float4 ScaledNormalTail(Float4 distance) {
  constexpr float kSeries[] = {0.0351487771F, -0.135021552F, 0.138945773F, -0.00315528433F,
                               0.104637988F,  0.10991741F,   0.124861762F, 0.124665216F};
  const Float4 t = 1 / MultiplyAdd(distance, Splat(0.3125F), Splat(1));
  return t * Polynomial(t, kSeries);
}

inline Float4 Erf(Float4 x) {
  constexpr float kSeries[] = {-0.000620318577F, 0.00503216917F, -0.0267914552F,
                               0.112824552F,     -0.376125515F,  0.128379151F};
  const Float4 size = Abs(x);
  const Float4 squared = x * x;
  const Float4 near = MultiplyAdd(size, Polynomial(squared, kSeries), size);
  const Float4 tail = ExpOfNonPositive(-squared) * ScaledNormalTail(size * 1.41421356F);
  return WithSignOf(x, Select(size < 0.875F, near, NegatedMultiplyAdd(tail, Splat(2), Splat(1))));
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
  const Float4 upper = 1 / (e + 1);
  const Float4 lower = e * upper;
  return {Select(x < 0, lower, upper), lower * upper};
}

inline Gate NormalGate(Float4 x) {
  const Float4 bell = ExpOfNonPositive(x * x * -0.5F);
  const Float4 tail = bell * ScaledNormalTail(Abs(x));
  return {Select(x < 0, tail, 1 - tail), bell * 0.39894228F};
}

// (1 + tanh(u)) / 2 is the logistic function of 2u.
inline Gate TanhGate(Float4 x) {
  constexpr float kLinear = 1.59576912F;
  constexpr float kCubic = 0.0713548163F;
  const Float4 squared = x * x;
  const Gate gate = LogisticGate(x * MultiplyAdd(squared, Splat(kCubic), Splat(kLinear)));
  return {gate.value, gate.slope * MultiplyAdd(squared, Splat(3 * kCubic), Splat(kLinear))};
}

template <Gate (*kGate)(Float4)>
Float4 Gated(Float4 x) {
  return ZeroIfSubnormal(Max(x, Splat(-kGateReach)) * kGate(x).value);
}

template <Gate (*kGate)(Float4)>
Float4 GatedGradient(Float4 dy, Float4 x) {
  const Float4 near = Clamp(x, Splat(-kGateReach), Splat(kGateReach));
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
