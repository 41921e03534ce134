#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "formats/hash.h"
#include "formats/stored_tensor.h"

// Files pass through in chunks, so that none is ever held beside its tensors.
namespace ontrain {

using ByteSpan = std::span<const std::byte>;

inline constexpr int64_t kUnknownSize = -1;

// Takes a file in chunks of any size. Each kind has a Finish, to call after the last. After a failure it may only be
// destroyed.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  virtual void Write(ByteSpan chunk) = 0;
};

// Gives a file in chunks of any size. It shares the data of its tensors, which must not change until it has been read.
class Encoder {
 public:
  [[nodiscard]] int64_t size() const { return size_; }
  // Fills `chunk` with the next bytes, and gives their number: less than its size only at the end.
  size_t Read(std::span<std::byte> chunk);
  // All that has not been read.
  std::vector<std::byte> ReadAll();

  void Append(std::string bytes);
  // The tensor's bytes in its stored type, converted as they are read.
  void Append(const StoredTensor& tensor);
  void Append(Encoder other);
  // Eight bytes: the hash of all before them.
  void AppendChecksum();

 private:
  enum class Kind : uint8_t { kBytes, kTensor, kChecksum };
  struct Piece {
    Kind kind = Kind::kBytes;
    int64_t size = 0;
    std::string bytes;
    Tensor data;
    StoredType type = StoredType::kUndefined;
  };

  std::vector<Piece> pieces_;
  int64_t size_ = 0;
  bool has_checksum_ = false;
  Hasher hasher_;
  size_t next_piece_ = 0;
  int64_t piece_offset_ = 0;
  int64_t position_ = 0;
};

}  // namespace ontrain
