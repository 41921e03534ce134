#include "formats/hash.h"

#define XXH_INLINE_ALL
#define XXH_NO_XXH3
#include <xxhash.h>

#include <new>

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
  const std::array<int64_t, 2> type_and_rank = {static_cast<int64_t>(tensor.type()), tensor.rank()};
  Hasher hasher;
  hasher.Write(std::as_bytes(std::span(type_and_rank)));
  hasher.Write(std::as_bytes(std::span(tensor.shape())));
  hasher.Write(tensor.bytes());
  return hasher.Digest();
}

}  // namespace ontrain
