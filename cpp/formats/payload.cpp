#include "formats/payload.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "formats/bytes.h"
#include "formats/float_conversion.h"

namespace ontrain {

void CheckDims(const StoredTensor& tensor, ErrorCode code) {
  if (std::ssize(tensor.dims) > limits::kRank) {
    Fail(ErrorCode::kUnsupported, "The tensor \"", tensor.name, "\" has rank ", tensor.dims.size(),
         ", past the limit of ", limits::kRank, ".");
  }
  double elements = 1;
  for (const int64_t dim : tensor.dims) {
    if (dim < 0) Fail(code, "The tensor \"", tensor.name, "\" has the shape ", tensor.dims, ". The file is damaged.");
    elements *= static_cast<double>(std::max<int64_t>(dim, 1));
  }
  const int bits = CoreTypeOf(tensor.type) == DataType::kFloat32 ? 32 : BitsOf(tensor.type);
  if (elements > limits::kTensorElements || elements * bits / 8 > limits::kTensorBytes) {
    Fail(ErrorCode::kUnsupported, "The tensor \"", tensor.name, "\" has the shape ", tensor.dims,
         ", past the limit of ", limits::kTensorBytes, " bytes or elements in one tensor.");
  }
}

int64_t PayloadBytes(const StoredTensor& tensor) {
  return DivideRoundingUp(ElementCount(tensor.dims) * BitsOf(tensor.type), 8);
}

TensorFiller::TensorFiller(StoredTensor& tensor) : type_(tensor.type), missing_bytes_(PayloadBytes(tensor)) {
  constexpr int64_t kLeastHalfBytes = 2048;
  std::optional<DataType> core_type = CoreTypeOf(type_);
  if (tensor.keeps_halves && core_type && BitsOf(type_) == 16 && tensor.dims.size() > 1 &&
      missing_bytes_ >= kLeastHalfBytes) {
    core_type = static_cast<DataType>(type_);
  }
  data_ = core_type ? Tensor(*core_type, tensor.dims) : Tensor(DataType::kUint8, {missing_bytes_});
  tensor.data = data_;
}

void TensorFiller::Write(ByteSpan chunk) {
  chunk = TakeFront(chunk, missing_bytes_);
  missing_bytes_ -= std::ssize(chunk);
  if (IsConvertedFloat(type_) && !IsHalf(data_.type())) {
    WriteFloats(chunk);
    return;
  }
  const std::span<std::byte> target = data_.bytes().subspan(filled_, chunk.size());
  std::copy(chunk.begin(), chunk.end(), target.begin());
  filled_ += chunk.size();
  if (type_ == StoredType::kBool) {
    for (std::byte& flag : target) flag = std::min(flag, std::byte{1});
  }
}

void TensorFiller::WriteFloats(ByteSpan chunk) {
  const int width = BitsOf(type_) / 8;
  const auto decode = [&](ByteSpan elements) {
    const size_t count = elements.size() / width;
    DecodeFloats(type_, elements.data(), data_.values<float>().subspan(filled_, count));
    filled_ += count;
  };
  if (!partial_element_.empty()) {
    partial_element_ += AsText(TakeFront(chunk, width - std::ssize(partial_element_)));
    if (std::ssize(partial_element_) < width) return;
    decode(AsBytes(partial_element_));
  }
  decode(chunk);
  partial_element_ = AsText(chunk.last(chunk.size() % width));
}

PayloadRouter::PayloadRouter(std::vector<StoredTensor*> tensors) : waiting_(std::move(tensors)) {
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): it compares what they point to.
  std::sort(waiting_.begin(), waiting_.end(),
            [](const StoredTensor* a, const StoredTensor* b) { return a->external->offset > b->external->offset; });
}

void PayloadRouter::Write(ByteSpan chunk) {
  const int64_t end = position_ + std::ssize(chunk);
  for (; !waiting_.empty() && waiting_.back()->external->offset <= end; waiting_.pop_back()) {
    filling_.emplace_back(waiting_.back(), TensorFiller(*waiting_.back()));
  }
  for (auto& [tensor, filler] : filling_) {
    filler.Write(chunk.subspan(static_cast<size_t>(std::max<int64_t>(tensor->external->offset - position_, 0))));
    if (filler.missing_bytes() == 0) tensor->external.reset();
  }
  std::erase_if(filling_, [](const auto& entry) { return !entry.first->external; });
  position_ = end;
}

}  // namespace ontrain
