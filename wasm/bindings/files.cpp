#include "bindings/files.h"

#include <emscripten/bind.h>

#include <algorithm>
#include <array>
#include <utility>

#include "bindings/convert.h"
#include "bindings/custom_ops.h"
#include "bindings/guard.h"
#include "bindings/inspect.h"
#include "formats/checkpoint.h"
#include "training/checkpoint_state.h"
#include "training/model/encoder_decoder.h"

namespace ontrain::bindings {
namespace {

// Calls visit(part of `chunk`, as many bytes of the heap) along a Uint8Array. Those bytes are static, so that a
// checkpoint can still be saved when the heap is full.
template <typename Visit>
void Stage(const val& chunk, Visit visit) {
  static std::array<std::byte, size_t{1} << 18> staging;
  const auto length = chunk["length"].as<size_t>();
  for (size_t at = 0; at < length; at += staging.size()) {
    const size_t count = std::min(staging.size(), length - at);
    visit(chunk.call<val>("subarray", at, at + count), std::span(staging).first(count));
  }
}

void Begin(FileReader& reader, double total_bytes) { reader.Begin(static_cast<int64_t>(total_bytes)); }

void Write(FileReader& reader, const val& chunk) {
  Stage(chunk, [&](const val& part, std::span<std::byte> bytes) {
    CopyFrom(part, bytes);
    reader.decoder().Write(bytes);
  });
}

void Read(Encoder& encoder, const val& chunk) {
  Stage(chunk, [&](const val& part, std::span<std::byte> bytes) {
    part.call<void>("set", ViewOf(bytes.first(encoder.Read(bytes))));
  });
}

// The checkpoint, and then its side file.
class CheckpointReader final : public FileReader {
 public:
  explicit CheckpointReader(CheckpointDecoder::Contents contents) : contents_(contents) {}

  void Begin(int64_t total_bytes) override {
    if (main_) {
      external_ = ExternalDataDecoderFor(checkpoint_, total_bytes);
    } else {
      main_ = std::make_unique<CheckpointDecoder>(total_bytes, contents_);
    }
  }

  Decoder& decoder() override { return external_ ? static_cast<Decoder&>(*external_) : *main_; }

  void Finish() override {
    if (external_) {
      external_->Finish();
    } else {
      checkpoint_ = main_->Finish();
    }
  }

  Checkpoint& checkpoint() { return checkpoint_; }

 private:
  CheckpointDecoder::Contents contents_;
  Checkpoint checkpoint_;
  std::unique_ptr<CheckpointDecoder> main_;
  std::unique_ptr<ExternalDataDecoder> external_;
};

std::shared_ptr<CheckpointReader> CreateCheckpointReader(const val& contents) {
  using enum CheckpointDecoder::Contents;
  return std::make_shared<CheckpointReader>(ToString(contents) == "all" ? kAll : kProperties);
}

std::shared_ptr<CheckpointState> ToState(CheckpointReader& reader) {
  return std::make_shared<CheckpointState>(std::move(reader.checkpoint()));
}

}  // namespace

void ModelReader::Begin(int64_t total_bytes) {
  if (location_) {
    external_ = onnx::ExternalDataDecoderFor(model_, *location_, total_bytes);
  } else {
    main_ = std::make_unique<onnx::ModelDecoder>(total_bytes, onnx::Halves::kKeep);
  }
}

Decoder& ModelReader::decoder() { return external_ ? static_cast<Decoder&>(*external_) : *main_; }

void ModelReader::Finish() {
  if (external_) {
    external_->Finish();
  } else {
    model_ = main_->Finish();
  }
  external_.reset();
  main_.reset();
}

val FromEncoder(Encoder encoder) { return val(std::make_shared<Encoder>(std::move(encoder))); }

EMSCRIPTEN_BINDINGS(files) {
  using emscripten::base;
  using emscripten::class_;

  class_<Encoder>("Encoder")
      .smart_ptr<std::shared_ptr<Encoder>>("EncoderPointer")
      .function("size", kGuarded<[](Encoder& self) { return FromInt(self.size()); }>)
      .function("read", kGuarded<Read>);

  class_<FileReader>("FileReader")
      .function("begin", kGuarded<Begin>)
      .function("write", kGuarded<Write>)
      .function("finish", kGuarded<[](FileReader& self) { self.Finish(); }>);

  class_<ModelReader, base<FileReader>>("ModelReader")
      .smart_ptr<std::shared_ptr<ModelReader>>("ModelReaderPointer")
      .class_function("create", kGuarded<[] { return std::make_shared<ModelReader>(); }>)
      .function("externalLocations",
                kGuarded<[](ModelReader& self) { return FromNames(onnx::ExternalLocations(self.model())); }>)
      .function("selectExternal",
                kGuarded<[](ModelReader& self, const val& location) { self.SelectExternal(ToString(location)); }>)
      .function("joinDecoder", kGuarded<[](ModelReader& self, ModelReader& decoder) {
                  self.model() = JoinEncoderAndDecoder(std::move(self.model()), std::move(decoder.model()));
                }>)
      .function("inspect", kGuarded<[](ModelReader& self, const val& custom_ops) {
                  return FromReport(Inspect(std::move(self.model()), *lowering::RegistryWith(ToCustomOps(custom_ops))));
                }>);

  class_<CheckpointReader, base<FileReader>>("CheckpointReader")
      .smart_ptr<std::shared_ptr<CheckpointReader>>("CheckpointReaderPointer")
      .class_function("create", kGuarded<CreateCheckpointReader>)
      .function("needsExternalData",
                kGuarded<[](CheckpointReader& self) { return NeedsExternalData(self.checkpoint()); }>)
      .function("toState", kGuarded<ToState>);
}

}  // namespace ontrain::bindings
