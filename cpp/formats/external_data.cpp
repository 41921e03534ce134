#include "formats/external_data.h"

#include <utility>

#include "formats/bytes.h"
#include "formats/file_kind.h"
#include "formats/payload.h"

namespace ontrain {

ExternalDataDecoder::ExternalDataDecoder(const std::vector<StoredTensor*>& tensors, std::string description,
                                         ErrorCode code, int64_t total_bytes)
    : tensors_(tensors),
      description_(std::move(description)),
      code_(code),
      total_bytes_(total_bytes),
      router_(std::make_unique<PayloadRouter>(tensors)) {}

ExternalDataDecoder::~ExternalDataDecoder() = default;

void ExternalDataDecoder::Write(ByteSpan chunk) {
  const bool is_first = start_.empty() && !chunk.empty();
  ByteSpan front = chunk;
  start_ += AsText(TakeFront(front, kSignatureBytes - std::ssize(start_)));
  if (is_first && total_bytes_ != kUnknownSize) CheckSize(total_bytes_);
  if (!chunk.empty()) router_->Write(chunk);
}

void ExternalDataDecoder::Finish() {
  CheckSize(router_->position());
  // Empty tensors may be all there is.
  router_->Write({});
}

void ExternalDataDecoder::CheckSize(int64_t bytes) const {
  for (const StoredTensor* tensor : tensors_) {
    if (!tensor->external || tensor->external->offset <= bytes - PayloadBytes(*tensor)) continue;
    FailIfOtherKind(start_, FileKind::kExternalData, description_, code_);
    Fail(code_, description_, " has ", bytes, " bytes, but the tensor \"", tensor->name, "\" needs ",
         PayloadBytes(*tensor), " from offset ", tensor->external->offset,
         ". It was cut short, or belongs to another file.");
  }
}

}  // namespace ontrain
