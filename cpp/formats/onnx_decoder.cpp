#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/bytes.h"
#include "formats/file.h"
#include "formats/file_kind.h"
#include "formats/onnx_io.h"
#include "formats/onnx_model_reader.h"

namespace ontrain::onnx {
namespace {

// Runs `read`. If that fails and the file is of another kind, says so instead.
void ExplainingFailure(std::string_view start, FunctionRef<void()> read) {
  try {
    read();
  } catch (const Error&) {
    FailIfOtherKind(start, FileKind::kModel, "The model", ErrorCode::kInvalidModel);
    throw;
  } catch (const protozero::exception&) {
    FailIfOtherKind(start, FileKind::kModel, "The model", ErrorCode::kInvalidModel);
    FailDamaged("it is not valid protobuf");
  }
}

}  // namespace

struct ModelDecoder::State {
  explicit State(int64_t total_bytes) : stream(ModelReaderFor(model), total_bytes) {}

  Model model;
  ProtoStream stream;
  // Held back until it is long enough to explain a failure.
  std::string start;
};

ModelDecoder::ModelDecoder(int64_t total_bytes, Halves halves)
    : state_(std::make_unique<State>(total_bytes)), halves_(halves) {
  CheckFileSize(total_bytes, "The model");
}

ModelDecoder::~ModelDecoder() = default;

void ModelDecoder::Write(ByteSpan chunk) {
  std::string& start = state_->start;
  const int64_t missing = kSignatureBytes - std::ssize(start);
  start += AsText(TakeFront(chunk, missing));
  if (std::ssize(start) < kSignatureBytes) return;
  ExplainingFailure(start, [&] {
    if (missing > 0) state_->stream.Write(AsBytes(start));
    state_->stream.Write(chunk);
  });
}

Model ModelDecoder::Finish() {
  const std::string& start = state_->start;
  ExplainingFailure(start, [&] {
    if (std::ssize(start) < kSignatureBytes) state_->stream.Write(AsBytes(start));
    state_->stream.Finish();
  });
  if (halves_ == Halves::kWiden) WidenHalves(state_->model);
  return std::move(state_->model);
}

std::vector<std::string> ExternalLocations(Model& model) {
  std::vector<std::string> locations;
  ForEachTensor(model, [&](const StoredTensor& tensor) {
    if (tensor.external) locations.push_back(tensor.external->location);
  });
  std::sort(locations.begin(), locations.end());
  locations.erase(std::unique(locations.begin(), locations.end()), locations.end());
  return locations;
}

std::unique_ptr<ExternalDataDecoder> ExternalDataDecoderFor(Model& model, const std::string& location,
                                                            int64_t total_bytes) {
  std::vector<StoredTensor*> tensors;
  ForEachTensor(model, [&](StoredTensor& tensor) {
    if (tensor.external && tensor.external->location == location) tensors.push_back(&tensor);
  });
  return std::make_unique<ExternalDataDecoder>(tensors, Text("The model's external data \"", location, "\""),
                                               ErrorCode::kInvalidModel, total_bytes);
}

Model ReadModel(ByteSpan bytes, Halves halves) {
  ModelDecoder decoder(std::ssize(bytes), halves);
  decoder.Write(bytes);
  return decoder.Finish();
}

Model ReadModelFile(const std::string& path, Halves halves) {
  ModelDecoder decoder(FileSize(path), halves);
  ReadFile(path, decoder);
  Model model = decoder.Finish();
  for (const std::string& location : ExternalLocations(model)) {
    const std::string data_path = PathBeside(path, location);
    const auto data_decoder = ExternalDataDecoderFor(model, location, FileSize(data_path));
    ReadFile(data_path, *data_decoder);
    data_decoder->Finish();
  }
  return model;
}

}  // namespace ontrain::onnx
