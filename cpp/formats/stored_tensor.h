#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/tensor.h"

namespace ontrain {

// ONNX's element types, which checkpoints and adapters share. A file may hold a number that is not listed here.
enum class StoredType : int32_t {  // NOLINT(performance-enum-size): the width that files use.
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
  kUint4 = 21,
  kInt4 = 22,
};

// Such as "float16".
std::string NameOf(StoredType type);
// The bits of one element in a file, or 0 for strings and unknown types.
int BitsOf(StoredType type);
// The type that the core computes `type` in: float32 for float16, bfloat16 and float64. None for 4-bit integers.
std::optional<DataType> CoreTypeOf(StoredType type);
constexpr StoredType StoredTypeOf(DataType type) { return static_cast<StoredType>(type); }

// Where a tensor's bytes are, until they have been read.
struct ExternalData {
  std::string location;
  int64_t offset = 0;
};

// A named tensor of a model, a checkpoint or an adapter. Copies share the data.
struct StoredTensor {
  static StoredTensor From(std::string name, Tensor values);

  // `data`, in the core's type and shaped as `dims`. Fails, naming the tensor, if the core lacks the type or the
  // external data was not read.
  [[nodiscard]] Tensor Values() const;
  // Has `data` hold float32 in place of halves, also once it is read.
  void Widen();
  // `unrounded`, unless `data` has changed since it was read.
  [[nodiscard]] std::optional<double> ExactNumber() const;

  std::string name;
  // What the file holds, and what `data` is converted to when written.
  StoredType type = StoredType::kUndefined;
  Shape dims;
  // For a type with a CoreTypeOf, the values. For any other, the file's bytes as a flat uint8 tensor: 4-bit integers
  // are packed in pairs, low half first. Strings have no data.
  Tensor data;
  std::optional<ExternalData> external;
  // The fields of an ONNX TensorProto that we do not interpret, as they were encoded.
  std::string other_fields;
  // Of a model's float64 tensor with one element: that element before it was rounded, since it may decide a shape.
  std::optional<double> unrounded{};
  // If it is a large matrix of 16-bit floats, `data` holds those as they are.
  bool keeps_halves = false;
};

}  // namespace ontrain
