#include "formats/flat_writer.h"

#include <array>
#include <type_traits>
#include <utility>

#include "formats/bytes.h"
#include "formats/payload.h"

namespace ontrain {
namespace {

void StoreWord(std::string& bytes, int64_t position, int64_t value) {
  bytes.replace(static_cast<size_t>(position), flat::kWordBytes, BytesOf(static_cast<uint32_t>(value)));
}

}  // namespace

void FlatFileWriter::AddFields(std::initializer_list<Field> fields) {
  for (const Field& field : fields) {
    std::visit(
        [&]<typename T>(T value) {
          if constexpr (std::is_same_v<T, Offset>) {
            builder_.AddOffset(flat::EntryOf(field.slot), value);
          } else {
            builder_.AddElement<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(flat::EntryOf(field.slot),
                                                                                         value);
          }
        },
        field.value);
  }
}

FlatFileWriter::Offset FlatFileWriter::AddTable(std::initializer_list<Field> fields) {
  const flatbuffers::uoffset_t start = builder_.StartTable();
  AddFields(fields);
  return builder_.EndTable(start);
}

FlatFileWriter::Offset FlatFileWriter::AddTensors(const std::vector<const StoredTensor*>& tensors,
                                                  const flat::TensorSlots& slots) {
  std::vector<Offset> tables;
  for (const StoredTensor* tensor : tensors) {
    const Offset name = AddString(tensor->name);
    // The builder leaves an empty vector unaligned, which some verifiers refuse.
    builder_.ForceVectorAlignment(1, sizeof(int64_t), sizeof(int64_t));
    const Offset dims = builder_.CreateVector(tensor->dims).Union();
    const flatbuffers::uoffset_t start = builder_.StartTable();
    AddFields(
        {{slots.name, name}, {slots.dims, dims}, {slots.type, static_cast<int32_t>(tensor->type)}, {slots.data, 0}});
    payloads_.push_back({*tensor, builder_.GetSize()});
    tables.emplace_back(builder_.EndTable(start));
  }
  return AddVector(tables);
}

FlatFileWriter::Offset FlatFileWriter::AddPropertyBag(const Properties& properties) {
  if (properties.empty()) return {};
  std::array<std::vector<Offset>, std::variant_size_v<Property>> by_type;
  for (const auto& [name, property] : properties) {
    Field value = {.slot = flat::PropertySlot::kValue};
    if (const auto* integer = std::get_if<int64_t>(&property)) value.value = *integer;
    if (const auto* real = std::get_if<float>(&property)) value.value = *real;
    if (const auto* text = std::get_if<std::string>(&property)) value.value = AddString(*text);
    by_type[property.index()].push_back(AddTable({{flat::PropertySlot::kName, AddString(name)}, value}));
  }
  return AddTable({{0, AddVector(by_type[0])}, {1, AddVector(by_type[1])}, {2, AddVector(by_type[2])}});
}

Encoder FlatFileWriter::Finish(Offset root, const flat::Format& format) {
  builder_.Finish(root, std::string(format.identifier).c_str());
  std::string head(reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize());
  // Offsets are relative, so only the root's changes as the header grows.
  constexpr int kInserted = flat::kHeaderBytes - flat::kSealOffset;
  head.insert(flat::kSealOffset, std::string(flat::kSeal).append(kInserted - flat::kSeal.size(), '\0'));
  StoreWord(head, 0, LoadUnaligned<uint32_t>(head.data()) + kInserted);

  const int64_t head_bytes = std::ssize(head) + flat::kChecksumBytes;
  Encoder payloads;
  for (const auto& [tensor, field_position] : payloads_) {
    const int64_t end = head_bytes + payloads.size();
    const int64_t vector = RoundUp(end + flat::kWordBytes, flat::kPayloadAlignment) - flat::kWordBytes;
    const int64_t field = std::ssize(head) - int64_t{field_position};
    StoreWord(head, field, vector - field);
    payloads.Append(std::string(static_cast<size_t>(vector - end), '\0') +
                    BytesOf(static_cast<uint32_t>(PayloadBytes(tensor))));
    payloads.Append(tensor);
  }
  const int64_t file_bytes = head_bytes + payloads.size() + flat::kTrailerBytes;
  CheckFileSize(file_bytes, format.subject, format.most_sealed_bytes);
  StoreWord(head, flat::kHeadSizeOffset, head_bytes);
  StoreWord(head, flat::kFileSizeOffset, file_bytes);

  Encoder file;
  file.Append(std::move(head));
  file.AppendChecksum();
  file.Append(std::move(payloads));
  file.Append(std::string(flat::kSeal));
  file.AppendChecksum();
  return file;
}

}  // namespace ontrain
