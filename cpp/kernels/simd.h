#pragma once

#include <cstdint>
#include <cstring>

#if defined(__wasm_simd128__)
#include <wasm_simd128.h>
#endif

// Four lanes, on the compiler's vector types: + - * / & | ^ << >>, comparisons and v[i] work on them, and a scalar
// operand is broadcast. What this header compiles to depends on relaxed SIMD, so only cpp/kernels may include it.
namespace ontrain::simd {

inline constexpr int kLanes = 4;

using Float4 = float __attribute__((vector_size(16)));
// Also a mask, as comparisons give: each lane all ones or all zeros.
using Int4 = int32_t __attribute__((vector_size(16)));

inline Float4 Splat(float value) { return Float4{value, value, value, value}; }
inline Int4 SplatInt(int32_t value) { return Int4{value, value, value, value}; }
inline Int4 Bits(Float4 value) { return __builtin_bit_cast(Int4, value); }
inline Float4 FromBits(Int4 bits) { return __builtin_bit_cast(Float4, bits); }
inline Float4 ToFloat(Int4 value) { return __builtin_convertvector(value, Float4); }

// For constants in hot loops. V8 builds a constant vector anew at each use, in three instructions. A value that the
// compiler cannot work out is made once, ahead of the loop.
extern const int32_t kOpaqueZero;
inline Int4 ConstantInt(int32_t value) { return SplatInt(value ^ kOpaqueZero); }
inline Float4 Constant(float value) { return FromBits(ConstantInt(__builtin_bit_cast(int32_t, value))); }

// Loads and stores need no alignment.
inline Float4 Load(const float* source) {
  Float4 value;
  std::memcpy(&value, source, sizeof(value));
  return value;
}
inline Int4 Load(const int32_t* source) {
  Int4 value;
  std::memcpy(&value, source, sizeof(value));
  return value;
}
inline void Store(float* target, Float4 value) { std::memcpy(target, &value, sizeof(value)); }
inline void Store(int32_t* target, Int4 value) { std::memcpy(target, &value, sizeof(value)); }

// Reads only the first `count` lanes, 1 to 4 of them; the others are `rest`.
inline Float4 LoadPartial(const float* source, int count, float rest = 0) {
  if (count >= kLanes) return Load(source);
  return Float4{source[0], count > 1 ? source[1] : rest, count > 2 ? source[2] : rest, rest};
}

// Writes only the first `count` lanes, 1 to 4 of them.
inline void StorePartial(float* target, Float4 value, int count) {
  if (count >= kLanes) {
    Store(target, value);
    return;
  }
  target[0] = value[0];
  if (count > 1) target[1] = value[1];
  if (count > 2) target[2] = value[2];
}

// a * b + c, and c - a * b. Relaxed SIMD rounds once where the processor can.
#if defined(__wasm_relaxed_simd__)
inline Float4 MultiplyAdd(Float4 a, Float4 b, Float4 c) { return __builtin_wasm_relaxed_madd_f32x4(a, b, c); }
inline Float4 NegatedMultiplyAdd(Float4 a, Float4 b, Float4 c) { return __builtin_wasm_relaxed_nmadd_f32x4(a, b, c); }
#else
inline Float4 MultiplyAdd(Float4 a, Float4 b, Float4 c) { return (a * b) + c; }
inline Float4 NegatedMultiplyAdd(Float4 a, Float4 b, Float4 c) { return c - (a * b); }
#endif

inline Int4 Select(Int4 mask, Int4 if_set, Int4 if_clear) {
#if defined(__wasm_relaxed_simd__)
  return __builtin_wasm_relaxed_laneselect_i32x4(if_set, if_clear, mask);
#else
  return (mask & if_set) | (~mask & if_clear);
#endif
}
inline Float4 Select(Int4 mask, Float4 if_set, Float4 if_clear) {
  return FromBits(Select(mask, Bits(if_set), Bits(if_clear)));
}
// `value` where the mask is set (Keep) or clear (Drop), and zero elsewhere.
inline Float4 Keep(Int4 mask, Float4 value) { return FromBits(mask & Bits(value)); }
inline Float4 Drop(Int4 mask, Float4 value) { return FromBits(~mask & Bits(value)); }

// Min and Max are the cheap forms: when either operand is NaN, they give `a`.
#if defined(__wasm_simd128__)
inline Float4 Min(Float4 a, Float4 b) { return __builtin_wasm_pmin_f32x4(a, b); }
inline Float4 Max(Float4 a, Float4 b) { return __builtin_wasm_pmax_f32x4(a, b); }
inline Float4 Sqrt(Float4 value) { return __builtin_wasm_sqrt_f32x4(value); }
inline Float4 Abs(Float4 value) { return __builtin_wasm_abs_f32x4(value); }
inline bool Any(Int4 mask) { return wasm_v128_any_true(mask); }
#else
inline Float4 Min(Float4 a, Float4 b) { return b < a ? b : a; }
inline Float4 Max(Float4 a, Float4 b) { return a < b ? b : a; }
inline Float4 Sqrt(Float4 v) {
  return Float4{__builtin_sqrtf(v[0]), __builtin_sqrtf(v[1]), __builtin_sqrtf(v[2]), __builtin_sqrtf(v[3])};
}
inline Float4 Abs(Float4 value) { return FromBits(Bits(value) & INT32_MAX); }
inline bool Any(Int4 mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }
#endif

// Propagates NaN.
inline Float4 Clamp(Float4 value, Float4 low, Float4 high) { return Min(Max(value, low), high); }
inline Int4 IsNan(Float4 value) { return value != value; }  // NOLINT(misc-redundant-expression)

inline float SumOfLanes(Float4 value) { return (value[0] + value[2]) + (value[1] + value[3]); }

// Turns four rows into four columns.
inline void Transpose(Float4& a, Float4& b, Float4& c, Float4& d) {
  const Float4 ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Float4 ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Float4 cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Float4 cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  a = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
  b = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
  c = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
  d = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

// Calls body(index, lanes) for the vectors of [0, count). `lanes` is the constant 4 for all but a last, partial one.
template <typename Body>
[[gnu::always_inline]] inline void ForEachVector(int count, const Body& body) {
  int index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, kLanes);
  if (index < count) body(index, count - index);
}

}  // namespace ontrain::simd
