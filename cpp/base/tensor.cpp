#include "base/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/limits.h"

namespace ontrain {
namespace {

void RequireCount(const Shape& shape, int64_t count) {
  if (ElementCount(shape) != count) {
    Fail(ErrorCode::kInvalidArgument, count, " values do not fill the shape ", shape, ".");
  }
}

}  // namespace

const char* NameOf(DataType type) {
  switch (type) {
    case DataType::kFloat32:
      return "float32";
    case DataType::kUint8:
      return "uint8";
    case DataType::kInt8:
      return "int8";
    case DataType::kInt32:
      return "int32";
    case DataType::kInt64:
      return "int64";
    case DataType::kBool:
      return "bool";
    case DataType::kFloat16:
      return "float16";
    case DataType::kBfloat16:
      return "bfloat16";
  }
  return "unknown";
}

int64_t ByteCount(DataType type, const Shape& shape) {
  const int64_t bytes = ElementCount(shape) * SizeOf(type);
  if (bytes > limits::kTensorBytes) {
    Fail(ErrorCode::kUnsupported, "A ", NameOf(type), " tensor of shape ", shape, " is past the limit of ",
         limits::kTensorBytes,
         " bytes in one tensor. If it grows with the batch, use a smaller batchSize, and accumulate.");
  }
  return bytes;
}

Tensor::Tensor(DataType type, Shape shape)
    : type_(type),
      shape_(std::move(shape)),
      size_(ElementCount(shape_)),
      buffer_(std::make_shared<Buffer>(ByteCount(type, shape_))) {}

Tensor Tensor::Zeros(DataType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  std::memset(tensor.data<std::byte>(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::FromFloats(Shape shape, const std::vector<float>& values) {
  RequireCount(shape, std::ssize(values));
  Tensor tensor(DataType::kFloat32, std::move(shape));
  std::copy(values.begin(), values.end(), tensor.data<float>());
  return tensor;
}

Tensor Tensor::FromInts(Shape shape, const std::vector<int64_t>& values, DataType type) {
  RequireCount(shape, std::ssize(values));
  Tensor tensor(type, std::move(shape));
  VisitType(type, [&]<typename T>(T) {
    std::transform(values.begin(), values.end(), tensor.data<T>(), [&](int64_t value) {
      return static_cast<T>(type == DataType::kBool ? int64_t{value != 0} : value);
    });
  });
  return tensor;
}

Tensor Tensor::Placeholder(DataType type, Shape shape) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = ByteCount(type, shape) / SizeOf(type);
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::Clone() const {
  if (!has_data()) return *this;
  Tensor copy(type_, shape_);
  std::memcpy(copy.data<std::byte>(), data<std::byte>(), byte_size());
  return copy;
}

Tensor Tensor::Reshaped(Shape shape) const {
  RequireCount(shape, size_);
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::Widened() const {
  if (!IsHalf(type_)) return *this;
  Tensor wide(DataType::kFloat32, shape_);
  std::ranges::transform(values<uint16_t>(), wide.data<float>(),
                         type_ == DataType::kFloat16 ? FromFloat16 : FromBfloat16);
  return wide;
}

std::vector<int64_t> Tensor::ToInts() const {
  std::vector<int64_t> result;
  VisitType(type_, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      for (const float value : values<float>()) result.push_back(SaturateToInt64(value));
    } else {
      result.assign(values<T>().begin(), values<T>().end());
    }
  });
  return result;
}

std::vector<float> Tensor::ToFloats() const {
  std::vector<float> result;
  VisitType(type_, [&]<typename T>(T) {
    for (const T value : values<T>()) result.push_back(static_cast<float>(value));
  });
  return result;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.type_ != b.type_ || a.shape_ != b.shape_ || a.has_data() != b.has_data()) return false;
  return a.buffer_ == b.buffer_ || std::memcmp(a.data<std::byte>(), b.data<std::byte>(), a.byte_size()) == 0;
}

}  // namespace ontrain
