#include "formats/stored_tensor.h"

#include <array>
#include <utility>

#include "base/error.h"

namespace ontrain {
namespace {

struct TypeFacts {
  const char* name;
  int bits;
};

// By ONNX's numbers.
constexpr auto kTypes = std::to_array<TypeFacts>({
    {"undefined", 0},      {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
});

const TypeFacts* FactsOf(StoredType type) {
  const auto index = static_cast<uint32_t>(type);
  return index < kTypes.size() ? &kTypes[index] : nullptr;
}

}  // namespace

std::string NameOf(StoredType type) {
  const TypeFacts* facts = FactsOf(type);
  return facts != nullptr ? facts->name : Text("number ", static_cast<int32_t>(type));
}

int BitsOf(StoredType type) {
  const TypeFacts* facts = FactsOf(type);
  return facts != nullptr ? facts->bits : 0;
}

std::optional<DataType> CoreTypeOf(StoredType type) {
  switch (type) {
    case StoredType::kFloat16:
    case StoredType::kBfloat16:
    case StoredType::kFloat64:
      return DataType::kFloat32;
    case StoredType::kFloat32:
    case StoredType::kUint8:
    case StoredType::kInt8:
    case StoredType::kInt32:
    case StoredType::kInt64:
    case StoredType::kBool:
      return static_cast<DataType>(type);
    default:
      return std::nullopt;
  }
}

StoredTensor StoredTensor::From(std::string name, Tensor values) {
  return {
      .name = std::move(name), .type = StoredTypeOf(values.type()), .dims = values.shape(), .data = std::move(values)};
}

Tensor StoredTensor::Values() const {
  if (external) {
    Fail(ErrorCode::kNotFound, "The tensor \"", name, "\" is stored in the external file \"", external->location,
         "\", which was not given. Load from a URL or a path beside that file, or pass it in `externalData`.");
  }
  if (!CoreTypeOf(type)) {
    Fail(ErrorCode::kUnsupported, "The tensor \"", name, "\" has the type ", NameOf(type),
         ", which is not supported here. Export the model with float32, int64 or int32 in its place.");
  }
  return data.Widened();
}

void StoredTensor::Widen() {
  keeps_halves = false;
  data = data.Widened();
}

std::optional<double> StoredTensor::ExactNumber() const {
  return unrounded && data.has_data() && *data.data<float>() == static_cast<float>(*unrounded) ? unrounded
                                                                                               : std::nullopt;
}

}  // namespace ontrain
