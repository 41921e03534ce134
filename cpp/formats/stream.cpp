#include "formats/stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "formats/bytes.h"
#include "formats/float_conversion.h"
#include "formats/payload.h"

namespace ontrain {
namespace {

// Fills `target` with the bytes from `offset` on of `values` in the stored `type`.
void ReadConvertedFloats(std::span<const float> values, StoredType type, int64_t offset, std::span<std::byte> target) {
  const int width = BitsOf(type) / 8;
  while (!target.empty()) {
    const auto first = static_cast<size_t>(offset / width);
    const auto skipped = static_cast<size_t>(offset % width);
    size_t bytes = target.size() - (target.size() % width);
    if (skipped == 0 && bytes > 0) {
      EncodeFloats(type, values.subspan(first, bytes / width), target.data());
    } else {
      // The chunk starts or ends inside an element.
      std::array<std::byte, sizeof(double)> element{};
      EncodeFloats(type, values.subspan(first, 1), element.data());
      bytes = std::min(width - skipped, target.size());
      std::copy_n(element.data() + skipped, bytes, target.data());
    }
    target = target.subspan(bytes);
    offset += static_cast<int64_t>(bytes);
  }
}

}  // namespace

size_t Encoder::Read(std::span<std::byte> chunk) {
  const size_t capacity = chunk.size();
  while (!chunk.empty() && next_piece_ < pieces_.size()) {
    Piece& piece = pieces_[next_piece_];
    if (piece.kind == Kind::kChecksum && piece_offset_ == 0) piece.bytes = BytesOf(hasher_.Digest());
    const std::span<std::byte> target = TakeFront(chunk, piece.size - piece_offset_);
    if (IsConvertedFloat(piece.type) && !IsHalf(piece.data.type())) {
      ReadConvertedFloats(piece.data.values<const float>(), piece.type, piece_offset_, target);
    } else {
      const ByteSpan source = piece.kind == Kind::kTensor ? piece.data.bytes() : AsBytes(piece.bytes);
      std::copy_n(source.data() + piece_offset_, target.size(), target.data());
    }
    if (has_checksum_) hasher_.Write(target);
    piece_offset_ += std::ssize(target);
    position_ += std::ssize(target);
    if (piece_offset_ == piece.size) {
      piece = {};
      piece_offset_ = 0;
      ++next_piece_;
    }
  }
  return capacity - chunk.size();
}

std::vector<std::byte> Encoder::ReadAll() {
  std::vector<std::byte> bytes(static_cast<size_t>(size_ - position_));
  Read(bytes);
  return bytes;
}

void Encoder::Append(std::string bytes) {
  if (pieces_.empty() || pieces_.back().kind != Kind::kBytes) pieces_.emplace_back();
  Piece& last = pieces_.back();
  last.size += std::ssize(bytes);
  size_ += std::ssize(bytes);
  last.bytes = std::move(last.bytes) + std::move(bytes);
}

void Encoder::Append(const StoredTensor& tensor) {
  const Tensor data = tensor.external ? tensor.Values() : tensor.data;
  const std::optional<DataType> core_type = CoreTypeOf(tensor.type);
  const int64_t bytes = PayloadBytes(tensor);
  const bool is_typed = StoredTypeOf(data.type()) == tensor.type || data.type() == core_type.value_or(DataType::kUint8);
  if (!data.has_data() || !is_typed || data.size() != (core_type ? ElementCount(tensor.dims) : bytes)) {
    Fail(ErrorCode::kInvalidArgument, "The tensor \"", tensor.name, "\" cannot be written: its data is not ",
         NameOf(tensor.type), " of shape ", tensor.dims, ".");
  }
  pieces_.push_back({.kind = Kind::kTensor, .size = bytes, .data = data, .type = tensor.type});
  size_ += bytes;
}

void Encoder::Append(Encoder other) {
  has_checksum_ = has_checksum_ || other.has_checksum_;
  for (Piece& piece : other.pieces_) {
    if (piece.kind == Kind::kBytes) {
      Append(std::move(piece.bytes));
    } else {
      size_ += piece.size;
      pieces_.push_back(std::move(piece));
    }
  }
}

void Encoder::AppendChecksum() {
  has_checksum_ = true;
  pieces_.push_back({.kind = Kind::kChecksum, .size = sizeof(uint64_t)});
  size_ += pieces_.back().size;
}

}  // namespace ontrain
