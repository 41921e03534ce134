#include "formats/hash.h"

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

#include <algorithm>
#include <new>

#include "formats/float_conversion.h"

namespace ontrain {

Hasher::Hasher() {
  static_assert(sizeof(XXH64_state_t) <= sizeof(state_));
  XXH64_reset(new (state_.data()) XXH64_state_t, 0);
}

void Hasher::Write(std::span<const std::byte> bytes) {
  XXH64_update(reinterpret_cast<XXH64_state_t*>(state_.data()), bytes.data(), bytes.size());
}

uint64_t Hasher::Digest() const { return XXH64_digest(reinterpret_cast<const XXH64_state_t*>(state_.data())); }

uint64_t HashBytes(std::span<const std::byte> bytes) {
  Hasher hasher;
  hasher.Write(bytes);
  return hasher.Digest();
}

uint64_t HashTensor(const Tensor& tensor) {
  // Halves count as their values.
  const bool is_half = IsHalf(tensor.type());
  const std::array<int64_t, 2> type_and_rank = {static_cast<int64_t>(is_half ? DataType::kFloat32 : tensor.type()),
                                                tensor.rank()};
  Hasher hasher;
  hasher.Write(std::as_bytes(std::span(type_and_rank)));
  hasher.Write(std::as_bytes(std::span(tensor.shape())));
  if (!is_half) hasher.Write(tensor.bytes());
  std::array<float, 1024> values{};
  for (int64_t first = 0; is_half && first < tensor.size(); first += std::ssize(values)) {
    const std::span part = std::span(values).first(std::min(values.size(), static_cast<size_t>(tensor.size() - first)));
    DecodeFloats(StoredTypeOf(tensor.type()), tensor.data<std::byte>() + (2 * first), part);
    hasher.Write(std::as_bytes(part));
  }
  return hasher.Digest();
}

}  // namespace ontrain
