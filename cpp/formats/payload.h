#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/stream.h"

// A payload is a tensor's bytes as a file holds them.
namespace ontrain {

// Fails with `code` on a negative dimension, and with kUnsupported past the limits on rank and size.
void CheckDims(const StoredTensor& tensor, ErrorCode code);
// Of a tensor that has passed CheckDims.
int64_t PayloadBytes(const StoredTensor& tensor);

// Allocates a tensor's data, and fills it from its payload in chunks of any size.
class TensorFiller {
 public:
  explicit TensorFiller(StoredTensor& tensor);

  [[nodiscard]] int64_t missing_bytes() const { return missing_bytes_; }
  // Takes at most missing_bytes().
  void Write(ByteSpan chunk);

 private:
  void WriteFloats(ByteSpan chunk);

  StoredType type_;
  int64_t missing_bytes_;
  Tensor data_;
  size_t filled_ = 0;
  std::string partial_element_;
};

// Fills tensors from a file that passes by, each from its `external` offset, which it then loses. A tensor is allocated
// only when its first byte comes.
class PayloadRouter {
 public:
  explicit PayloadRouter(std::vector<StoredTensor*> tensors);

  [[nodiscard]] int64_t position() const { return position_; }
  void Write(ByteSpan chunk);

 private:
  // The last to start comes first.
  std::vector<StoredTensor*> waiting_;
  // More than one only where payloads overlap.
  std::vector<std::pair<StoredTensor*, TensorFiller>> filling_;
  int64_t position_ = 0;
};

}  // namespace ontrain
