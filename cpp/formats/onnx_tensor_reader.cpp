#include "formats/onnx_tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "formats/bytes.h"
#include "formats/file.h"
#include "formats/onnx_fields.h"
#include "formats/payload.h"

namespace ontrain::onnx {
namespace {

[[noreturn]] void FailTensor(const StoredTensor& tensor, std::string_view fault) {
  Fail(ErrorCode::kInvalidModel, "The tensor \"", tensor.name, "\" (", NameOf(tensor.type), " ", tensor.dims, ") ",
       fault, ". The model is damaged: export or download it again.");
}

// The field that holds this type's values, where `raw_data` does not.
uint32_t TypedFieldOf(StoredType type) {
  if (type == StoredType::kFloat32 || type == StoredType::kComplex64) return TensorField::kFloatData;
  if (type == StoredType::kFloat64 || type == StoredType::kComplex128) return TensorField::kDoubleData;
  if (type == StoredType::kUint32 || type == StoredType::kUint64) return TensorField::kUint64Data;
  return type == StoredType::kInt64 ? TensorField::kInt64Data : TensorField::kInt32Data;
}

bool HoldsVarints(uint32_t number) {
  return number == TensorField::kInt32Data || number == TensorField::kInt64Data || number == TensorField::kUint64Data;
}

void AppendDims(const Field& field, Shape& dims) {
  field.ForEachInt([&](int64_t dim) {
    if (std::ssize(dims) == limits::kRank) {
      Fail(ErrorCode::kUnsupported, "A tensor of the model is past the limit of rank ", limits::kRank, ".");
    }
    dims.push_back(dim);
  });
}

class TensorReader final : public MessageReader {
 public:
  explicit TensorReader(StoredTensor& tensor) : tensor_(tensor) { tensor.keeps_halves = true; }

  // Writers put the type and shape first, so a payload that fits them goes straight into its tensor.
  bool OpenPayload(uint32_t number, int64_t bytes) override {
    const bool is_plain =
        number == TensorField::kRawData || (number == TypedFieldOf(tensor_.type) && !HoldsVarints(number));
    double expected_bits = BitsOf(tensor_.type);
    for (const int64_t dim : tensor_.dims) expected_bits *= static_cast<double>(dim);
    const double spare_bits = (static_cast<double>(bytes) * 8) - expected_bits;
    if (!is_plain || filler_ || bytes < kStreamedBytes || spare_bits < 0 || spare_bits >= 8) return false;
    CheckDims(tensor_, ErrorCode::kInvalidModel);
    filler_.emplace(tensor_);
    streamed_ = {.type = tensor_.type, .dims = tensor_.dims};
    return true;
  }

  void WritePayload(ByteSpan chunk) override { filler_->Write(chunk); }

  void Read(const Field& field) override {
    switch (field.number()) {
      case TensorField::kDims:
        return AppendDims(field, tensor_.dims);
      case TensorField::kType:
        tensor_.type = static_cast<StoredType>(field.Int());
        return;
      case TensorField::kName:
        tensor_.name = field.Bytes();
        return;
      case TensorField::kExternalData:
        return external_entries_.push_back(ReadMetadata(field));
      case TensorField::kDataLocation:
        is_external_ = field.Int() == 1;
        return;
      case TensorField::kRawData:
        has_raw_data_ = has_raw_data_ || !field.Bytes().empty();
        [[fallthrough]];
      case TensorField::kFloatData:
      case TensorField::kInt32Data:
      case TensorField::kInt64Data:
      case TensorField::kDoubleData:
      case TensorField::kUint64Data:
        data_fields_ += field.encoded();
        return;
      default:
        tensor_.other_fields += field.encoded();
    }
  }

  void Close() override {
    CheckDims(tensor_, ErrorCode::kInvalidModel);
    if (filler_) {
      CloseStreamed();
    } else if (BitsOf(tensor_.type) == 0) {
      tensor_.other_fields += data_fields_;
    } else if (is_external_) {
      CloseExternal();
    } else {
      CloseBuffered();
    }
  }

 private:
  // Smaller payloads wait for the end of their message, where the shape is certain.
  static constexpr int64_t kStreamedBytes = 1024;

  void CloseStreamed() {
    if (tensor_.type != streamed_.type || ElementCount(tensor_.dims) != ElementCount(streamed_.dims) || has_raw_data_) {
      FailTensor(tensor_, "does not match its data");
    }
    if (CoreTypeOf(tensor_.type)) tensor_.data = tensor_.data.Reshaped(tensor_.dims);
  }

  void CloseExternal() {
    ExternalData external;
    for (const auto& [key, value] : external_entries_) {
      if (key == "location") external.location = value;
      if (key == "offset") external.offset = ParseByteCount(value);
      // ONNX Runtime reads a length of 0 as none.
      if (key == "length" && value != "0" && ParseByteCount(value) != PayloadBytes(tensor_)) {
        FailTensor(tensor_, Text("has ", value, " bytes of external data, not ", PayloadBytes(tensor_)));
      }
    }
    CheckInsideFolder(external.location);
    tensor_.external = std::move(external);
  }

  [[nodiscard]] int64_t ParseByteCount(const std::string& text) const {
    int64_t count = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, count).ptr != end || count < 0) {
      FailTensor(tensor_, Text("has \"", text, "\" as an external offset or length"));
    }
    return count;
  }

  void CloseBuffered() {
    // Counted first, so that a shape without its data allocates nothing.
    int64_t bytes = 0;
    ForEachPart([&](ByteSpan part) { bytes += std::ssize(part); });
    if (bytes != PayloadBytes(tensor_)) {
      FailTensor(tensor_, Text("has ", bytes, " bytes of data, not ", PayloadBytes(tensor_)));
    }
    TensorFiller filler(tensor_);
    ForEachPart([&](ByteSpan part) {
      filler.Write(part);
      if (tensor_.type == StoredType::kFloat64 && bytes == sizeof(double) && std::ssize(part) == bytes) {
        tensor_.unrounded = LoadUnaligned<double>(part.data());
      }
    });
  }

  // Visits the payload, as `raw_data` would hold it.
  void ForEachPart(FunctionRef<void(ByteSpan)> visit) const {
    const uint32_t source = has_raw_data_ ? uint32_t{TensorField::kRawData} : TypedFieldOf(tensor_.type);
    const auto varint_width = static_cast<size_t>(DivideRoundingUp(BitsOf(tensor_.type), 8));
    ForEachField(data_fields_, [&](const Field& field) {
      if (field.number() != source) return;
      if (HoldsVarints(source)) {
        field.ForEachInt([&](int64_t value) { visit(std::as_bytes(std::span(&value, 1)).first(varint_width)); });
      } else if (has_raw_data_) {
        visit(AsBytes(field.Bytes()));
      } else {
        visit(AsBytes(field.FixedNumbers(source == TensorField::kFloatData ? sizeof(float) : sizeof(double))));
      }
    });
  }

  StoredTensor& tensor_;
  std::optional<TensorFiller> filler_;
  // The type and shape that `filler_` was made for.
  StoredTensor streamed_;
  std::string data_fields_;
  std::vector<Metadata> external_entries_;
  bool has_raw_data_ = false;
  bool is_external_ = false;
};

class SparseTensorReader final : public MessageReader {
 public:
  explicit SparseTensorReader(StoredTensor& dense) : dense_(dense) {}

  std::unique_ptr<MessageReader> OpenMessage(uint32_t number) override {
    if (number == SparseTensorField::kValues) return TensorReaderFor(values_ = {});
    if (number == SparseTensorField::kIndices) return TensorReaderFor(indices_ = {});
    return nullptr;
  }

  void Read(const Field& field) override {
    if (field.number() == SparseTensorField::kDims) AppendDims(field, dense_.dims);
  }

  void Close() override {
    dense_.name = values_.name;
    dense_.type = values_.type;
    CheckDims(dense_, ErrorCode::kInvalidModel);
    if (values_.external || indices_.external) {
      Fail(ErrorCode::kUnsupported, "The sparse tensor \"", dense_.name,
           "\" has external data. Save it dense, or inside the model.");
    }
    const Tensor values = values_.Values();
    const std::vector<int64_t> positions = values.size() > 0 ? FlatPositions(values.size()) : std::vector<int64_t>();
    dense_.data = Tensor::Zeros(values.type(), dense_.dims);
    const int width = SizeOf(values.type());
    for (size_t i = 0; i < positions.size(); ++i) {
      std::copy_n(values.data<std::byte>() + (i * width), width,
                  dense_.data.data<std::byte>() + (positions[i] * width));
    }
  }

 private:
  // Indices are flat positions already, or a row of coordinates for each value.
  [[nodiscard]] std::vector<int64_t> FlatPositions(int64_t count) const {
    const Shape bounds = indices_.dims.size() == 1 ? Shape{ElementCount(dense_.dims)} : dense_.dims;
    const std::vector<int64_t> indices = indices_.data.ToInts();
    if (std::ssize(indices) != count * std::ssize(bounds)) FailTensor(dense_, "has not one index for each value");
    std::vector<int64_t> positions(static_cast<size_t>(count));
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t bound = bounds[i % bounds.size()];
      if (indices[i] < 0 || indices[i] >= bound) FailTensor(dense_, "has an index outside its shape");
      int64_t& position = positions[i / bounds.size()];
      position = (position * bound) + indices[i];
    }
    return positions;
  }

  StoredTensor& dense_;
  StoredTensor values_;
  StoredTensor indices_;
};

}  // namespace

std::unique_ptr<MessageReader> TensorReaderFor(StoredTensor& tensor) { return std::make_unique<TensorReader>(tensor); }

std::unique_ptr<MessageReader> SparseTensorReaderFor(StoredTensor& tensor) {
  return std::make_unique<SparseTensorReader>(tensor);
}

Metadata ReadMetadata(const Field& entry) {
  Metadata metadata;
  ForEachField(entry.Bytes(), [&](const Field& field) {
    if (field.number() == MetadataField::kKey) metadata.key = field.Bytes();
    if (field.number() == MetadataField::kValue) metadata.value = field.Bytes();
  });
  return metadata;
}

}  // namespace ontrain::onnx
