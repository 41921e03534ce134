#include "formats/adapter.h"

#include <set>
#include <utility>

#include "formats/file.h"
#include "formats/flat_reader.h"
#include "formats/flat_writer.h"

namespace ontrain {
namespace {

constexpr flat::Format kFormat = {"TORT", FileKind::kAdapter, "The adapter"};
constexpr int32_t kFormatVersion = 1;

// The slots of adapter_schema.fbs. Ours are far beyond them, so that the schema has room to grow.
struct RootSlot {
  enum : uint8_t { kFormatVersion, kAdapterVersion, kModelVersion, kParameters, kExtraTensors = 62, kProperties };
};
constexpr flat::TensorSlots kTensorSlots = {.name = 0, .dims = 1, .type = 2, .data = 3};

void ReadTensors(const FlatTable& root, int slot, std::vector<StoredTensor>& tensors) {
  std::set<std::string> names;
  for (const FlatTable& entry : root.Tables(slot)) {
    const StoredTensor& tensor = tensors.emplace_back(entry.AsTensor(kTensorSlots));
    if (!tensor.external) root.FailDamaged(Text("the tensor \"", tensor.name, "\" has no data"));
    if (!names.insert(tensor.name).second) root.FailDamaged(Text("it has two tensors \"", tensor.name, "\""));
  }
}

std::vector<StoredTensor*> ReadRoot(const FlatTable& root, AdapterFile& adapter) {
  if (const auto version = root.Scalar<int32_t>(RootSlot::kFormatVersion); version != kFormatVersion) {
    Fail(ErrorCode::kInvalidCheckpoint, "The adapter has format version ", version,
         ", but only version 1 can be read. It is damaged, or from a later program.");
  }
  adapter.adapter_version = root.Scalar<int32_t>(RootSlot::kAdapterVersion);
  adapter.model_version = root.Scalar<int32_t>(RootSlot::kModelVersion);
  ReadTensors(root, RootSlot::kParameters, adapter.parameters);
  ReadTensors(root, RootSlot::kExtraTensors, adapter.extra_tensors);
  adapter.properties = root.PropertyBag(RootSlot::kProperties);

  std::vector<StoredTensor*> tensors;
  for (auto* list : {&adapter.parameters, &adapter.extra_tensors}) {
    for (StoredTensor& tensor : *list) tensors.push_back(&tensor);
  }
  return tensors;
}

FlatFileWriter::Offset WriteTensors(FlatFileWriter& writer, const std::vector<StoredTensor>& tensors) {
  std::vector<const StoredTensor*> pointers;
  pointers.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) pointers.push_back(&tensor);
  return writer.AddTensors(pointers, kTensorSlots);
}

}  // namespace

AdapterDecoder::AdapterDecoder(int64_t total_bytes)
    : reader_(std::make_unique<FlatFileReader>(kFormat, total_bytes,
                                               [this](const FlatTable& root) { return ReadRoot(root, adapter_); })) {}

AdapterDecoder::~AdapterDecoder() = default;

void AdapterDecoder::Write(ByteSpan chunk) { reader_->Write(chunk); }

AdapterFile AdapterDecoder::Finish() {
  reader_->Finish();
  return std::move(adapter_);
}

AdapterFile ReadAdapter(ByteSpan bytes) {
  AdapterDecoder decoder(std::ssize(bytes));
  decoder.Write(bytes);
  return decoder.Finish();
}

AdapterFile ReadAdapterFile(const std::string& path) {
  AdapterDecoder decoder(FileSize(path));
  ReadFile(path, decoder);
  return decoder.Finish();
}

Encoder EncodeAdapter(const AdapterFile& adapter) {
  FlatFileWriter writer;
  const auto root = writer.AddTable({{RootSlot::kFormatVersion, kFormatVersion},
                                     {RootSlot::kAdapterVersion, adapter.adapter_version},
                                     {RootSlot::kModelVersion, adapter.model_version},
                                     {RootSlot::kParameters, WriteTensors(writer, adapter.parameters)},
                                     {RootSlot::kExtraTensors, WriteTensors(writer, adapter.extra_tensors)},
                                     {RootSlot::kProperties, writer.AddPropertyBag(adapter.properties)}});
  return writer.Finish(root, kFormat);
}

}  // namespace ontrain
