#include "kernels/integers.h"

#include <algorithm>

namespace ontrain::kernels {
namespace {

// A negative power is a fraction, which truncates to zero unless the base is 1 or -1.
uint64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) result *= factor;
    factor *= factor;
  }
  return result;
}

}  // namespace

int64_t ReadInteger(DataType type, const void* data, ptrdiff_t index) {
  return VisitType(type, [&]<typename T>(T) { return static_cast<int64_t>(static_cast<const T*>(data)[index]); });
}

void WriteInteger(DataType type, void* data, ptrdiff_t index, int64_t value) {
  if (type == DataType::kBool) value = value != 0 ? 1 : 0;
  VisitType(type, [&]<typename T>(T) { static_cast<T*>(data)[index] = static_cast<T>(value); });
}

int64_t ApplyToIntegers(Function function, int64_t a, int64_t b) {
  // Unsigned arithmetic wraps.
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  const auto negated = static_cast<int64_t>(0 - left);
  switch (function) {
    case Function::kAdd:
      return static_cast<int64_t>(left + right);
    case Function::kSubtract:
      return static_cast<int64_t>(left - right);
    case Function::kMultiply:
      return static_cast<int64_t>(left * right);
    case Function::kDivide:
      if (b == -1) return negated;
      return b == 0 ? 0 : a / b;
    case Function::kRemainder:
      return b == 0 || b == -1 ? 0 : a % b;
    case Function::kPower:
      return static_cast<int64_t>(Power(a, b));
    case Function::kMaximum:
      return std::max(a, b);
    case Function::kMinimum:
      return std::min(a, b);
    case Function::kNegate:
      return negated;
    case Function::kAbs:
      return a < 0 ? negated : a;
    case Function::kSign:
      return std::clamp<int64_t>(a, -1, 1);
    case Function::kEqual:
      return a == b ? 1 : 0;
    case Function::kLess:
      return a < b ? 1 : 0;
    case Function::kLessEqual:
      return a <= b ? 1 : 0;
    default:
      return a;
  }
}

}  // namespace ontrain::kernels
