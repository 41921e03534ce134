// Arithmetic in WGSL, with the promises of graph/primitives.h. A Function is "float" or "int" and then its name.
//
// WGSL may assume that no NaN or infinity occurs, and allows its own functions large errors. So special values are
// told by their bits, and the elementary functions use the polynomials of kernels/vector_math.h.
#include "webgpu/library.h"

namespace ontrain::webgpu {
namespace {

// Each function calls only those before it.
constexpr std::string_view kLibrary =
    // Special values. A constant that is not finite does not compile, so they pass through a parameter.
    R"(
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn infinity() -> f32 { return from_bits(0x7f800000); }
fn nan() -> f32 { return from_bits(0x7fc00000); }
fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffff) > 0x7f800000; }
fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffff) < 0x7f800000; }
fn unless_nan(x: f32, y: f32) -> f32 { return select(y, x, is_nan(x)); }
fn with_sign_of(x: f32, size: f32) -> f32 { return from_bits(bitcast<u32>(size) | (bitcast<u32>(x) & 0x80000000)); }
fn from_float16(word: u32) -> f32 {
  let size = word & 0x7fff;
  let normal = ((size << 13) + 0x38000000) | select(0u, 0x7f800000u, size >= 0x7c00);
  return from_bits(select(normal, bitcast<u32>(f32(size) * 0x1p-24), size < 0x400) | ((word & 0x8000) << 16));
}
fn truth(holds: bool) -> Int { return Int(u32(holds), 0); })"
    // Integers of every type are computed in 64 bits, the low word first, and then wrapped.
    R"(
fn to_int64(a: Int) -> Int { return a; }
fn to_int32(a: Int) -> Int { return Int(a.x, u32(i32(a.x) >> 31)); }
fn to_int8(a: Int) -> Int { return to_int32(Int(u32(i32(a.x << 24) >> 24))); }
fn to_uint8(a: Int) -> Int { return Int(a.x & 255, 0); }
fn to_bool(a: Int) -> Int { return truth(any(a != Int())); }
fn is_negative(a: Int) -> bool { return i32(a.y) < 0; }
fn intAdd(a: Int, b: Int) -> Int { return a + b + Int(0, u32(a.x + b.x < a.x)); }
fn intNegate(a: Int) -> Int { return intAdd(~a, Int(1, 0)); }
fn intSubtract(a: Int, b: Int) -> Int { return intAdd(a, intNegate(b)); }
fn intAbs(a: Int) -> Int { return select(a, intNegate(a), is_negative(a)); }
fn intSign(a: Int) -> Int { return select(to_bool(a), ~Int(), is_negative(a)); }
fn intEqual(a: Int, b: Int) -> Int { return truth(all(a == b)); }
fn intLess(a: Int, b: Int) -> Int { return truth(i32(a.y) < i32(b.y) || (a.y == b.y && a.x < b.x)); }
fn intLessEqual(a: Int, b: Int) -> Int { return intLess(a, b) | intEqual(a, b); }
fn intMaximum(a: Int, b: Int) -> Int { return select(a, b, intLess(a, b).x != 0); }
fn intMinimum(a: Int, b: Int) -> Int { return select(b, a, intLess(a, b).x != 0); }
fn intMultiply(a: Int, b: Int) -> Int {
  let p = vec2u(a.x & 0xffff, a.x >> 16);
  let q = vec2u(b.x & 0xffff, b.x >> 16);
  let middle = p.y * q.x + ((p.x * q.x) >> 16);
  let carry = (middle >> 16) + ((p.x * q.y + (middle & 0xffff)) >> 16);
  return Int(a.x * b.x, p.y * q.y + carry + a.x * b.y + a.y * b.x);
}
fn shifted_right(a: Int, bits: u32) -> Int { return Int((a.x >> bits) | (a.y << (32 - bits)), a.y >> bits); }
fn intDivide(a: Int, b: Int) -> Int {
  if (all(b == Int())) { return b; }
  var quotient = intAbs(a);
  let divisor = intAbs(b);
  if ((quotient.y | divisor.y) == 0) {
    quotient.x /= divisor.x;
  } else {
    var rest = Int();
    for (var bit = 0; bit < 64; bit++) {
      rest = intAdd(rest, rest) | Int(quotient.y >> 31, 0);
      quotient = intAdd(quotient, quotient);
      if (rest.y > divisor.y || (rest.y == divisor.y && rest.x >= divisor.x)) {
        rest = intSubtract(rest, divisor);
        quotient.x |= 1;
      }
    }
  }
  return select(quotient, intNegate(quotient), is_negative(a ^ b));
}
fn intRemainder(a: Int, b: Int) -> Int {
  return select(intSubtract(a, intMultiply(intDivide(a, b), b)), b, all(b == Int()));
}
fn intPower(a: Int, b: Int) -> Int {
  if (is_negative(b) && any(intAbs(a) != Int(1, 0))) { return Int(); }
  var result = Int(1, 0);
  var factor = a;
  for (var bits = b; any(bits != Int()); bits = shifted_right(bits, 1)) {
    if ((bits.x & 1) != 0) { result = intMultiply(result, factor); }
    factor = intMultiply(factor, factor);
  }
  return result;
}
fn int_of(x: f32) -> Int {
  if (is_nan(x)) { return Int(); }
  if (abs(x) >= 0x1p63) { return select(Int(0xffffffff, 0x7fffffff), Int(0, 0x80000000), x < 0); }
  let high = floor(abs(x) * 0x1p-32);
  let size = Int(u32(abs(x) - high * 0x1p32), u32(high));
  return select(size, intNegate(size), x < 0);
}
fn float_of(a: Int) -> f32 {
  let size = vec2f(intAbs(a));
  return (size.y * 0x1p32 + size.x) * select(1.0, -1.0, is_negative(a));
})"
    // One step of the depth, for a block of 4 x 4 results of a product.
    R"(
fn plus_outer(sums: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
  return mat4x4f(fma(a.xxxx, b, sums[0]), fma(a.yyyy, b, sums[1]), fma(a.zzzz, b, sums[2]), fma(a.wwww, b, sums[3]));
})"
    // MixKey of base/random.h.
    R"(
fn mix_key(key: Int, number: Int) -> Int {
  var bits = intAdd(key, intMultiply(intAdd(number, Int(1, 0)), Int(0x7f4a7c15, 0x9e3779b9)));
  bits = intMultiply(bits ^ shifted_right(bits, 30), Int(0x1ce4e5b9, 0xbf58476d));
  bits = intMultiply(bits ^ shifted_right(bits, 27), Int(0x133111eb, 0x94d049bb));
  return bits ^ shifted_right(bits, 31);
})"
    // A GPU divides by way of the reciprocal. One correction makes 6 / 3 exactly 2, which rounding down relies on.
    R"(
fn floatAdd(a: f32, b: f32) -> f32 { return a + b; }
fn floatSubtract(a: f32, b: f32) -> f32 { return a - b; }
fn floatMultiply(a: f32, b: f32) -> f32 { return a * b; }
fn floatDivide(a: f32, b: f32) -> f32 {
  let quotient = a / b;
  let corrected = quotient + fma(-quotient, b, a) / b;
  return select(quotient, corrected, is_finite(corrected));
}
fn floatRemainder(a: f32, b: f32) -> f32 {
  if (!is_finite(a) || is_nan(b) || b == 0) { return nan(); }
  var rest = abs(a);
  while (rest >= abs(b)) {
    let multiple = from_bits((bitcast<u32>(rest) & 0x7f800000) | (bitcast<u32>(b) & 0x7fffff));
    rest -= max(abs(b), select(multiple, multiple * 0.5, multiple > rest));
  }
  return with_sign_of(a, rest);
}
fn floatMaximum(a: f32, b: f32) -> f32 { return unless_nan(a, unless_nan(b, max(a, b))); }
fn floatMinimum(a: f32, b: f32) -> f32 { return unless_nan(a, unless_nan(b, min(a, b))); }
fn floatNegate(x: f32) -> f32 { return -x; }
fn floatAbs(x: f32) -> f32 { return abs(x); }
fn floatSign(x: f32) -> f32 { return unless_nan(x, sign(x)); }
fn are_ordered(a: f32, b: f32) -> bool { return !is_nan(a) && !is_nan(b); }
fn floatEqual(a: f32, b: f32) -> Int { return truth(are_ordered(a, b) && a == b); }
fn floatLess(a: f32, b: f32) -> Int { return truth(are_ordered(a, b) && a < b); }
fn floatLessEqual(a: f32, b: f32) -> Int { return truth(are_ordered(a, b) && a <= b); }
fn floatFloor(x: f32) -> f32 { return floor(x); }
fn floatCeil(x: f32) -> f32 { return ceil(x); }
fn floatRound(x: f32) -> f32 { return round(x); }
fn floatClamp(x: f32, low: f32, high: f32) -> f32 { return unless_nan(x, min(max(x, low), high)); }
fn floatClampGradient(dy: f32, y: f32, low: f32, high: f32) -> f32 {
  return select(dy, 0, !is_nan(y) && (y <= low || y >= high));
}
fn floatSqrt(x: f32) -> f32 { return select(select(x, sqrt(x), is_finite(x) && x > 0), nan(), x < 0); }
fn floatExp(x: f32) -> f32 { return unless_nan(x, select(select(exp(x), infinity(), x > 88.72283), 0, x < -87.3365)); }
fn floatLog(x: f32) -> f32 {
  if (!is_finite(x) || x <= 0) { return unless_nan(x, select(floatSqrt(x), -infinity(), x == 0)); }
  let offset = bitcast<i32>(x) - 0x3f3504f3;
  let exponent = f32(offset >> 23);
  let f = bitcast<f32>((offset & 0x7fffff) + 0x3f3504f3) - 1;
  let s = f / (f + 2);
  let t = s * s;
  return exponent * 0.693147181 + (f - s * (f - t * (2.0 / 3 + t * (2.0 / 5 + t * (2.0 / 7 + t * (2.0 / 9))))));
}
fn floatPower(a: f32, b: f32) -> f32 {
  if ((!is_nan(b) && b == 0) || (!is_nan(a) && a == 1)) { return 1; }
  if (!are_ordered(a, b) || (a < 0 && is_finite(a) && b != floor(b))) { return nan(); }
  if (b == 2) { return a * a; }
  if (b == 3) { return a * a * a; }
  let size = select(floatExp(b * floatLog(abs(a))), 1, a == -1);
  return select(size, with_sign_of(a, size), is_finite(b) && fract(b * 0.5) == 0.5);
})"
    // The sine of x plus some quarter turns. A quarter turn is in three parts, whose multiples are exact.
    R"(
fn turned_sine(x: f32, quarters: i32) -> f32 {
  if (!is_finite(x)) { return nan(); }
  let n = round(x * 0.636619772);
  let r = fma(n, -7.54978995e-8, fma(n, -4.83751297e-4, fma(n, -1.5703125, x)));
  let t = r * r;
  let sine = r + r * t * (-1.0 / 6 + t * (1.0 / 120 + t * (-1.0 / 5040 + t * (1.0 / 362880))));
  let cosine = 1 + t * (-0.5 + t * (1.0 / 24 + t * (-1.0 / 720 + t * (1.0 / 40320))));
  let quadrant = i32(n) + quarters;
  return clamp(select(sine, cosine, (quadrant & 1) != 0), -1, 1) * f32(1 - (quadrant & 2));
}
fn floatSin(x: f32) -> f32 { return turned_sine(x, 0); }
fn floatCos(x: f32) -> f32 { return turned_sine(x, 1); }
fn floatTan(x: f32) -> f32 { return floatSin(x) / floatCos(x); }
fn floatAtan(x: f32) -> f32 {
  let size = min(abs(x), 1e30);
  var reduced = vec2f(0, size);
  if (size > 0.4142136) { reduced = vec2f(0.785398163, (size - 1) / (size + 1)); }
  if (size > 2.414214) { reduced = vec2f(1.57079633, -1 / size); }
  var series = 0.0;
  for (var power = 17; power > 0; power -= 2) { series = 1 / f32(power) - reduced.y * reduced.y * series; }
  return unless_nan(x, with_sign_of(x, reduced.x + reduced.y * series));
}
fn floatTanh(x: f32) -> f32 {
  let t = x * x;
  let near = x + x * t * (-0.333332807 + t * (0.133314416 + t * (-0.0537396967 + t * (0.0206390191 - t * 0.00570490817))));
  let e = floatExp(-2 * abs(x));
  return unless_nan(x, select(with_sign_of(x, (1 - e) / (1 + e)), near, abs(x) < 0.625));
}
fn floatSoftplus(x: f32) -> f32 {
  let e = floatExp(-abs(x));
  return unless_nan(x, max(x, 0) + select(floatLog(1 + e), e * (1 - e * (0.5 - e * (1.0 / 3 - e * 0.25))), e < 0.03));
})"
    // SiLU and both GELUs are x times a gate. Each gate gives its value and its slope, and is flat beyond 100.
    R"(
fn logistic_gate(x: f32) -> vec2f {
  let e = floatExp(-abs(x));
  let upper = 1 / (1 + e);
  return vec2f(select(upper, e * upper, x < 0), e * upper * upper);
}
fn normal_gate(x: f32) -> vec2f {
  let bell = floatExp(-0.5 * x * x);
  let t = 1 / (0.3125 * abs(x) + 1);
  let high = -0.00315528433 + t * (0.138945773 + t * (-0.135021552 + t * 0.0351487771));
  let tail = bell * t * (0.124665216 + t * (0.124861762 + t * (0.10991741 + t * (0.104637988 + t * high))));
  return vec2f(select(1 - tail, tail, x < 0), bell * 0.39894228);
}
fn tanh_gate(x: f32) -> vec2f {
  return logistic_gate(x * (1.59576912 + 0.0713548163 * x * x)) * vec2f(1, 1.59576912 + 0.214064449 * x * x);
}
fn within_reach(x: f32) -> f32 { return floatClamp(x, -100, 100); }
fn gated(x: f32, gate: vec2f) -> f32 { return unless_nan(x, max(x, -100) * gate.x); }
fn gated_slope(x: f32, gate: vec2f) -> f32 { return unless_nan(x, within_reach(x) * gate.y + gate.x); }
fn floatSigmoid(x: f32) -> f32 { return unless_nan(x, logistic_gate(x).x); }
fn floatSilu(x: f32) -> f32 { return gated(x, logistic_gate(within_reach(x))); }
fn floatGelu(x: f32) -> f32 { return gated(x, normal_gate(within_reach(x))); }
fn floatGeluTanh(x: f32) -> f32 { return gated(x, tanh_gate(within_reach(x))); }
fn floatSiluGradient(dy: f32, x: f32) -> f32 { return dy * gated_slope(x, logistic_gate(within_reach(x))); }
fn floatGeluGradient(dy: f32, x: f32) -> f32 { return dy * gated_slope(x, normal_gate(within_reach(x))); }
fn floatGeluTanhGradient(dy: f32, x: f32) -> f32 { return dy * gated_slope(x, tanh_gate(within_reach(x))); }
fn floatErf(x: f32) -> f32 {
  let t = x * x;
  let high = 0.112824552 + t * (-0.0267914552 + t * (0.00503216917 - t * 0.000620318577));
  let far = 1 - 2 * normal_gate(-1.41421356 * abs(within_reach(x))).x;
  return unless_nan(x, select(with_sign_of(x, far), x + x * (0.128379151 + t * (-0.376125515 + t * high)), abs(x) < 0.875));
})";

}  // namespace

std::string WithLibrary(std::string source) {
  constexpr std::string_view kStart = "\nfn ";
  for (std::string_view rest = kLibrary; !rest.empty();) {
    const std::string_view function = rest.substr(rest.rfind(kStart));
    rest.remove_suffix(function.size());
    const std::string_view call = function.substr(kStart.size(), function.find('(') + 1 - kStart.size());
    if (source.find(call) != std::string::npos) source += function;
  }
  return source;
}

std::string Filled(std::string_view text, char mark, std::string_view replacement) {
  std::string filled;
  for (size_t end = text.find(mark); end != std::string_view::npos; end = text.find(mark)) {
    filled.append(text.substr(0, end)).append(replacement);
    text.remove_prefix(end + 1);
  }
  return filled.append(text);
}

std::string FormatParts(std::string_view pattern, std::initializer_list<TextPart> parts) {
  std::string text;
  for (size_t end = pattern.find('$'); end != std::string_view::npos; end = pattern.find('$')) {
    text.append(pattern.substr(0, end));
    parts.begin()[pattern[end + 1] - '0'].AppendTo(text);
    pattern.remove_prefix(end + 2);
  }
  return text.append(pattern);
}

}  // namespace ontrain::webgpu
