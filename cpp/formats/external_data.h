#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/stream.h"

namespace ontrain {

class PayloadRouter;

// Fills the tensors whose bytes are in one side file. They must stay where they are until Finish.
// Made by onnx::ExternalDataDecoderFor or ExternalDataDecoderFor(Checkpoint&).
class ExternalDataDecoder final : public Decoder {
 public:
  ExternalDataDecoder(const std::vector<StoredTensor*>& tensors, std::string description, ErrorCode code,
                      int64_t total_bytes);
  ~ExternalDataDecoder() override;

  void Write(ByteSpan chunk) override;
  void Finish();

 private:
  void CheckSize(int64_t bytes) const;

  std::vector<StoredTensor*> tensors_;
  std::string description_;
  ErrorCode code_;
  int64_t total_bytes_;
  std::unique_ptr<PayloadRouter> router_;
  std::string start_;
};

}  // namespace ontrain
