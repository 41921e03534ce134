#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/half.h"
#include "base/memory.h"
#include "base/shape.h"

namespace ontrain {

// The types that the core computes with, numbered as in ONNX. A bool is one byte, 0 or 1. The two halves only store
// frozen weights, which are widened to compute.
enum class DataType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kBfloat16 = 16,
};

constexpr bool IsHalf(DataType type) { return type == DataType::kFloat16 || type == DataType::kBfloat16; }
constexpr int SizeOf(DataType type) {
  if (type == DataType::kInt64) return 8;
  if (IsHalf(type)) return 2;
  return type == DataType::kFloat32 || type == DataType::kInt32 ? 4 : 1;
}
constexpr bool IsInteger(DataType type) { return type != DataType::kFloat32 && type < DataType::kBool; }
// The type as the TypeScript API spells it, such as "float32".
const char* NameOf(DataType type);

// Calls visit(T{}) with the C++ type that stores `type`: uint8_t for kBool. Not for halves.
template <typename Visitor>
decltype(auto) VisitType(DataType type, Visitor&& visit) {
  switch (type) {
    case DataType::kFloat32:
      return visit(float{});
    case DataType::kInt64:
      return visit(int64_t{});
    case DataType::kInt32:
      return visit(int32_t{});
    case DataType::kInt8:
      return visit(int8_t{});
    default:
      return visit(uint8_t{});
  }
}

// Fails past limits::kTensorBytes.
int64_t ByteCount(DataType type, const Shape& shape);

// A dense row-major array. Copies share the data; Clone does not.
class Tensor {
 public:
  Tensor() = default;
  // Uninitialised.
  Tensor(DataType type, Shape shape);

  static Tensor Zeros(DataType type, Shape shape);
  static Tensor FromFloats(Shape shape, const std::vector<float>& values);
  static Tensor FromInts(Shape shape, const std::vector<int64_t>& values, DataType type = DataType::kInt64);
  // A type and a shape without data, for planning.
  static Tensor Placeholder(DataType type, Shape shape);

  [[nodiscard]] bool has_data() const { return buffer_ != nullptr; }
  [[nodiscard]] bool shares_data() const { return buffer_.use_count() > 1; }
  [[nodiscard]] DataType type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape_.size()); }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] size_t byte_size() const { return static_cast<size_t>(size_ * SizeOf(type_)); }

  [[nodiscard]] std::span<std::byte> bytes() const { return {data<std::byte>(), has_data() ? byte_size() : 0}; }
  template <typename T>
  [[nodiscard]] T* data() const {
    return has_data() ? reinterpret_cast<T*>(buffer_->data()) : nullptr;
  }
  template <typename T>
  [[nodiscard]] std::span<T> values() const {
    return {data<T>(), bytes().size() / sizeof(T)};
  }

  [[nodiscard]] Tensor Clone() const;
  // The same data under a shape with as many elements.
  [[nodiscard]] Tensor Reshaped(Shape shape) const;
  // Halves as a new float32 tensor. Any other is itself.
  [[nodiscard]] Tensor Widened() const;
  // Of float32 or halves.
  [[nodiscard]] float FloatAt(int64_t index) const {
    if (type_ == DataType::kFloat32) return data<float>()[index];
    return type_ == DataType::kFloat16 ? FromFloat16(data<uint16_t>()[index]) : FromBfloat16(data<uint16_t>()[index]);
  }
  // The elements of any type but halves, converted. Floats saturate, and NaN is 0.
  [[nodiscard]] std::vector<int64_t> ToInts() const;
  [[nodiscard]] std::vector<float> ToFloats() const;

  // Equal in type, shape and every byte.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  DataType type_ = DataType::kFloat32;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<Buffer> buffer_;
};

// Truncates towards zero, without the undefined behaviour of a cast: out-of-range values saturate and NaN is 0.
constexpr int64_t SaturateToInt64(float value) {
  constexpr float kBound = 0x1p63F;
  if (value >= kBound) return INT64_MAX;
  if (value > -kBound) return static_cast<int64_t>(value);
  return value < 0 ? INT64_MIN : 0;
}

}  // namespace ontrain
