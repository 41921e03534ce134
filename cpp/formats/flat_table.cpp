#include "base/limits.h"
#include "formats/flat_reader.h"

namespace ontrain {
namespace {

// The bound of FlatBuffers' own verifier, and so of ONNX Runtime.
constexpr int64_t kMaxTables = 1'000'000;

}  // namespace

FlatTable::FlatTable(FlatFileReader& file, int64_t position)
    : file_(&file),
      position_(position),
      vtable_(position - file.Read<int32_t>(position)),
      vtable_bytes_(file.Read<uint16_t>(vtable_)) {
  if (++file.table_count_ > kMaxTables) FailDamaged(Text("it has more than ", kMaxTables, " entries"));
}

void FlatTable::FailDamaged(std::string_view cause) const { file_->FailDamaged(cause); }

std::optional<int64_t> FlatTable::FieldPosition(int slot) const {
  if (flat::EntryOf(slot) >= vtable_bytes_) return std::nullopt;
  const auto offset = file_->Read<uint16_t>(vtable_ + flat::EntryOf(slot));
  return offset != 0 ? std::optional(position_ + offset) : std::nullopt;
}

int64_t FlatTable::Follow(int64_t position) const { return position + file_->Read<uint32_t>(position); }

FlatTable::Vector FlatTable::VectorAt(int slot, int element_bytes) const {
  const std::optional<int64_t> field = FieldPosition(slot);
  if (!field) return {};
  const int64_t start = Follow(*field);
  const Vector vector = {start + flat::kWordBytes, file_->Read<uint32_t>(start)};
  if (vector.position + (vector.size * element_bytes) > file_->held_bytes_) FailDamaged("a list reaches past its end");
  return vector;
}

std::string FlatTable::String(int slot) const {
  const Vector vector = VectorAt(slot, 1);
  std::string text(static_cast<size_t>(vector.size), '\0');
  file_->Read(vector.position, std::as_writable_bytes(std::span(text)));
  return text;
}

std::optional<FlatTable> FlatTable::Table(int slot) const {
  const std::optional<int64_t> field = FieldPosition(slot);
  return field ? std::optional(FlatTable(*file_, Follow(*field))) : std::nullopt;
}

std::vector<FlatTable> FlatTable::Tables(int slot) const {
  const Vector vector = VectorAt(slot, flat::kWordBytes);
  std::vector<FlatTable> tables;
  for (int64_t i = 0; i < vector.size; ++i)
    tables.emplace_back(*file_, Follow(vector.position + (i * flat::kWordBytes)));
  return tables;
}

Properties FlatTable::PropertyBag(int slot) const {
  using Slot = flat::PropertySlot;
  Properties properties;
  const std::optional<FlatTable> bag = Table(slot);
  if (!bag) return properties;
  for (const FlatTable& entry : bag->Tables(0))
    properties[entry.String(Slot::kName)] = entry.Scalar<int64_t>(Slot::kValue);
  for (const FlatTable& entry : bag->Tables(1))
    properties[entry.String(Slot::kName)] = entry.Scalar<float>(Slot::kValue);
  for (const FlatTable& entry : bag->Tables(2)) properties[entry.String(Slot::kName)] = entry.String(Slot::kValue);
  return properties;
}

StoredTensor FlatTable::AsTensor(const flat::TensorSlots& slots) const {
  StoredTensor tensor = {.name = String(slots.name), .type = static_cast<StoredType>(Scalar<int32_t>(slots.type))};
  const std::string subject = Text("the tensor \"", tensor.name, "\" ");
  if (BitsOf(tensor.type) == 0) FailDamaged(subject + Text("has the type ", NameOf(tensor.type)));

  const Vector dims = VectorAt(slots.dims, sizeof(int64_t));
  if (dims.size > limits::kRank) FailDamaged(subject + Text("is past the limit of rank ", limits::kRank));
  tensor.dims.resize(static_cast<size_t>(dims.size));
  file_->Read(dims.position, std::as_writable_bytes(std::span(tensor.dims)));
  try {
    CheckDims(tensor, ErrorCode::kInvalidCheckpoint);
  } catch (const Error&) {
    FailDamaged(subject + Text("has the shape ", tensor.dims, ", which is negative or past the limit of 2 GiB"));
  }

  const std::optional<int64_t> data = FieldPosition(slots.data);
  if (!data) return tensor;
  tensor.external = {.offset = Follow(*data) + flat::kWordBytes};
  // A sealed file's payloads have not come yet, and its checksum will vouch for their lengths.
  if (!file_->sealed() && VectorAt(slots.data, 1).size != PayloadBytes(tensor)) {
    FailDamaged(subject + Text("does not have the ", PayloadBytes(tensor), " bytes of its shape ", tensor.dims));
  }
  return tensor;
}

}  // namespace ontrain
