#include "formats/checkpoint.h"
#include "reader_checks.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ontrain;
  const ByteSpan file = std::as_bytes(std::span(data, size));
  fuzz::TryDecode<CheckpointDecoder>(file, std::ssize(file), kUnknownSize);
  fuzz::CheckReader<CheckpointDecoder>(AsBytes(fuzz::Resealed(file)), [&](Checkpoint& checkpoint) {
    // The file stands in for its own external data.
    const auto external = ExternalDataDecoderFor(checkpoint);
    external->Write(file);
    external->Finish();
    return EncodeCheckpoint(checkpoint);
  });
  return 0;
}
