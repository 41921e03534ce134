#include "formats/checkpoint.h"

#include <algorithm>
#include <set>
#include <utility>

#include "formats/file.h"
#include "formats/flat_reader.h"
#include "formats/flat_writer.h"

namespace ontrain {
namespace {

constexpr flat::Format kFormat = {"ODTC", FileKind::kCheckpoint, "The checkpoint", limits::kCheckpointBytes};
constexpr int32_t kVersion = 2;

// The slots of ort_training_checkpoint.fbs.
struct RootSlot {
  enum : uint8_t { kVersion, kModule, kGroups, kProperties };
};
struct ModuleSlot {
  enum : uint8_t { kTrainable, kFrozen, kNominal, kHasExternalData };
};
struct GroupSlot {
  enum : uint8_t { kName, kStep, kInitialRate, kStates };
};
struct StateSlot {
  enum : uint8_t { kParameter, kMoments };
};
constexpr flat::TensorSlots kTensorSlots = {.name = 0, .dims = 2, .type = 3, .data = 4};
constexpr int kExternalOffsetSlot = 6;

StoredTensor ReadTensor(const FlatTable& table) {
  StoredTensor tensor = table.AsTensor(kTensorSlots);
  if (tensor.external) return tensor;
  tensor.external = {kCheckpointDataSuffix, table.Scalar<int64_t>(kExternalOffsetSlot, -1)};
  if (tensor.external->offset < 0) table.FailDamaged(Text("the tensor \"", tensor.name, "\" has no data"));
  return tensor;
}

void ReadModule(const FlatTable& table, Checkpoint& checkpoint) {
  if (!table.Has(ModuleSlot::kTrainable) || !table.Has(ModuleSlot::kFrozen))
    table.FailDamaged("it lacks its parameters");
  checkpoint.nominal = table.Scalar<uint8_t>(ModuleSlot::kNominal) != 0;
  std::set<std::string> names;
  for (const int slot : {ModuleSlot::kTrainable, ModuleSlot::kFrozen}) {
    for (const FlatTable& entry : table.Tables(slot)) {
      StoredTensor tensor =
          checkpoint.nominal ? StoredTensor{.name = entry.String(kTensorSlots.name)} : ReadTensor(entry);
      // As in ONNX Runtime, the first of a name counts.
      if (!names.insert(tensor.name).second) continue;
      (slot == ModuleSlot::kTrainable ? checkpoint.trainable : checkpoint.frozen).push_back(std::move(tensor));
    }
  }
}

OptimizerGroup ReadGroup(const FlatTable& table) {
  OptimizerGroup group = {.name = table.String(GroupSlot::kName),
                          .step = table.Scalar<int64_t>(GroupSlot::kStep),
                          .initial_learning_rate = table.Scalar<float>(GroupSlot::kInitialRate)};
  for (const FlatTable& entry : table.Tables(GroupSlot::kStates)) {
    ParameterMoments state = {.parameter = entry.String(StateSlot::kParameter)};
    for (const FlatTable& moment : entry.Tables(StateSlot::kMoments)) state.moments.push_back(ReadTensor(moment));
    group.states.push_back(std::move(state));
  }
  return group;
}

void ReadRoot(const FlatTable& root, Checkpoint& checkpoint) {
  const auto version = root.Scalar<int32_t>(RootSlot::kVersion);
  if (version < 1 || version > kVersion) {
    Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint has format version ", version,
         ", but only versions 1 and 2 can be read. It is damaged, or from a later program.");
  }
  if (const std::optional<FlatTable> module = root.Table(RootSlot::kModule)) ReadModule(*module, checkpoint);
  std::set<std::string> names;
  for (const FlatTable& entry : root.Tables(RootSlot::kGroups)) {
    const OptimizerGroup& group = checkpoint.optimizer_groups.emplace_back(ReadGroup(entry));
    if (!names.insert(group.name).second) root.FailDamaged(Text("it has two optimizer groups \"", group.name, "\""));
  }
  checkpoint.properties = root.PropertyBag(RootSlot::kProperties);
}

// The tensors that have no data yet. `Owner` is Checkpoint, const or not.
template <typename Owner>
auto PendingTensors(Owner& checkpoint) {
  std::vector<decltype(checkpoint.trainable.data())> pending;
  const auto add = [&](auto& tensors) {
    for (auto& tensor : tensors) {
      if (tensor.external) pending.push_back(&tensor);
    }
  };
  add(checkpoint.trainable);
  add(checkpoint.frozen);
  for (auto& group : checkpoint.optimizer_groups) {
    for (auto& state : group.states) add(state.moments);
  }
  return pending;
}

template <typename Item>
std::vector<const Item*> SortedBy(const std::vector<Item>& items, std::string Item::* key) {
  std::vector<const Item*> sorted;
  sorted.reserve(items.size());
  for (const Item& item : items) sorted.push_back(&item);
  std::sort(sorted.begin(), sorted.end(), [&](const Item* a, const Item* b) { return a->*key < b->*key; });
  return sorted;
}

using Offset = FlatFileWriter::Offset;

Offset WriteTensors(FlatFileWriter& writer, std::vector<StoredTensor> tensors, bool nominal = false) {
  if (nominal) {
    for (StoredTensor& tensor : tensors)
      tensor = StoredTensor::From(tensor.name, Tensor::Zeros(DataType::kFloat32, {}));
  }
  return writer.AddTensors(SortedBy(tensors, &StoredTensor::name), kTensorSlots);
}

Offset WriteModule(FlatFileWriter& writer, const Checkpoint& checkpoint) {
  if (checkpoint.trainable.empty() && checkpoint.frozen.empty()) return {};
  return writer.AddTable({{ModuleSlot::kTrainable, WriteTensors(writer, checkpoint.trainable, checkpoint.nominal)},
                          {ModuleSlot::kFrozen, WriteTensors(writer, checkpoint.frozen, checkpoint.nominal)},
                          {ModuleSlot::kNominal, checkpoint.nominal}});
}

Offset WriteGroup(FlatFileWriter& writer, const OptimizerGroup& group) {
  std::vector<Offset> states;
  for (const ParameterMoments* state : SortedBy(group.states, &ParameterMoments::parameter)) {
    states.push_back(writer.AddTable({{StateSlot::kParameter, writer.AddString(state->parameter)},
                                      {StateSlot::kMoments, WriteTensors(writer, state->moments)}}));
  }
  return writer.AddTable({{GroupSlot::kName, writer.AddString(group.name)},
                          {GroupSlot::kStep, group.step},
                          {GroupSlot::kInitialRate, group.initial_learning_rate},
                          {GroupSlot::kStates, writer.AddVector(states)}});
}

}  // namespace

CheckpointDecoder::CheckpointDecoder(int64_t total_bytes, Contents contents)
    : reader_(std::make_unique<FlatFileReader>(kFormat, total_bytes, [this, contents](const FlatTable& root) {
        ReadRoot(root, checkpoint_);
        if (contents == Contents::kProperties && reader_->sealed())
          checkpoint_ = {.properties = checkpoint_.properties};
        return PendingTensors(checkpoint_);
      })) {}

CheckpointDecoder::~CheckpointDecoder() = default;

void CheckpointDecoder::Write(ByteSpan chunk) { reader_->Write(chunk); }

Checkpoint CheckpointDecoder::Finish() {
  reader_->Finish();
  checkpoint_.sealed = reader_->sealed();
  return std::move(checkpoint_);
}

bool NeedsExternalData(const Checkpoint& checkpoint) { return !PendingTensors(checkpoint).empty(); }

std::unique_ptr<ExternalDataDecoder> ExternalDataDecoderFor(Checkpoint& checkpoint, int64_t total_bytes) {
  return std::make_unique<ExternalDataDecoder>(PendingTensors(checkpoint), "The checkpoint's external data",
                                               ErrorCode::kInvalidCheckpoint, total_bytes);
}

Checkpoint ReadCheckpoint(ByteSpan bytes) {
  CheckpointDecoder decoder(std::ssize(bytes));
  decoder.Write(bytes);
  Checkpoint checkpoint = decoder.Finish();
  if (NeedsExternalData(checkpoint)) {
    Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint keeps tensors in a \"", kCheckpointDataSuffix,
         "\" file beside it, so it cannot be loaded from bytes. Load it by its path.");
  }
  return checkpoint;
}

Checkpoint ReadCheckpointFile(const std::string& path) {
  CheckpointDecoder decoder(FileSize(path));
  ReadFile(path, decoder);
  Checkpoint checkpoint = decoder.Finish();
  if (NeedsExternalData(checkpoint)) {
    const std::string data_path = path + kCheckpointDataSuffix;
    const auto data_decoder = ExternalDataDecoderFor(checkpoint, FileSize(data_path));
    ReadFile(data_path, *data_decoder);
    data_decoder->Finish();
  }
  return checkpoint;
}

Encoder EncodeCheckpoint(const Checkpoint& checkpoint) {
  FlatFileWriter writer;
  const Offset module = WriteModule(writer, checkpoint);
  std::vector<Offset> groups;
  for (const OptimizerGroup* group : SortedBy(checkpoint.optimizer_groups, &OptimizerGroup::name)) {
    groups.push_back(WriteGroup(writer, *group));
  }
  const Offset root = writer.AddTable({{RootSlot::kVersion, kVersion},
                                       {RootSlot::kModule, module},
                                       {RootSlot::kGroups, writer.AddVector(groups)},
                                       {RootSlot::kProperties, writer.AddPropertyBag(checkpoint.properties)}});
  return writer.Finish(root, kFormat);
}

}  // namespace ontrain
