#include "formats/onnx_io.h"
#include "reader_checks.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ontrain;
  const ByteSpan file = std::as_bytes(std::span(data, size));
  fuzz::CheckReader<onnx::ModelDecoder>(file, [&](onnx::Model& model) {
    // The file stands in for its own external data.
    for (const std::string& location : onnx::ExternalLocations(model)) {
      const auto external = onnx::ExternalDataDecoderFor(model, location);
      external->Write(file);
      external->Finish();
    }
    return onnx::EncodeModel(model);
  });
  return 0;
}
