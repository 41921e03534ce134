#include "formats/adapter.h"
#include "reader_checks.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ontrain;
  const ByteSpan file = std::as_bytes(std::span(data, size));
  fuzz::TryDecode<AdapterDecoder>(file, std::ssize(file), kUnknownSize);
  fuzz::CheckReader<AdapterDecoder>(AsBytes(fuzz::Resealed(file)), EncodeAdapter);
  return 0;
}
