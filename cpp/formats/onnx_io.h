#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/external_data.h"
#include "formats/onnx.h"
#include "formats/stream.h"

// Reading and writing .onnx files. Bad bytes fail with kInvalidModel.
namespace ontrain::onnx {

class ModelDecoder final : public Decoder {
 public:
  // With `total_bytes`, a length that reaches past the file's end is refused before anything is allocated for it.
  explicit ModelDecoder(int64_t total_bytes = kUnknownSize);
  ~ModelDecoder() override;

  void Write(ByteSpan chunk) override;
  // Tensors with external data have none yet: see ExternalLocations.
  Model Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The files still to be read, each once, as the model spells them. The decoder has refused any that is not a relative
// path inside the model's folder; a host that makes URLs of them must still percent-encode each part.
std::vector<std::string> ExternalLocations(Model& model);
// `model` must not be moved or edited while the decoder lives.
std::unique_ptr<ExternalDataDecoder> ExternalDataDecoderFor(Model& model, const std::string& location,
                                                            int64_t total_bytes = kUnknownSize);

// Leaves external data unread.
Model ReadModel(ByteSpan bytes);
// Reads external data from beside the file.
Model ReadModelFile(const std::string& path);

// One file with all tensors inside. Fails with kUnsupported past limits::kFileBytes.
Encoder EncodeModel(const Model& model);

}  // namespace ontrain::onnx
