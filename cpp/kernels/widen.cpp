#include "kernels/widen.h"

#include <cstring>

#include "base/half.h"
#include "kernels/simd.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

// Each in the upper half of its lane.
Int4 LoadHalves(const uint16_t* source) {
  uint16_t __attribute__((vector_size(2 * kLanes))) halves;
  std::memcpy(&halves, source, sizeof(halves));
  return __builtin_convertvector(halves, Int4) << 16;
}

}  // namespace

void Widen(DataType type, const uint16_t* halves, float* y, int count) {
  if (type == DataType::kBfloat16) {
    ForEachVector(count, [=](int i, int lanes) { StorePartial(y + i, FromBits(LoadHalves(halves + i)), lanes); });
    return;
  }
  const Int4 sign = ConstantInt(INT32_MIN);
  const Int4 bias = ConstantInt(kExtraBias);
  const Int4 largest = ConstantInt((kHalfInfinity - 1) << kExtraBits);
  const Float4 least_normal = Constant(0x1p-14F);
  ForEachVector(count, [=](int i, int lanes) {
    const Int4 bits = LoadHalves(halves + i);
    const Int4 magnitude = (bits & ~sign) >> (16 - kExtraBits);
    const Float4 normal = FromBits(magnitude + bias + (bias & (magnitude > largest)));
    // Read as if it were normal, a subnormal number is half its value plus half the least normal one.
    const Float4 value = Min(normal, (normal + normal) - least_normal);
    StorePartial(y + i, FromBits(Bits(value) | (bits & sign)), lanes);
  });
}

}  // namespace ontrain::kernels
