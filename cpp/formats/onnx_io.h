#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/external_data.h"
#include "formats/onnx.h"
#include "formats/stream.h"

// Reading and writing .onnx files. Bad bytes fail with kInvalidModel.
namespace ontrain::onnx {

// What becomes of large matrices of float16 or bfloat16. A session keeps those that are frozen as it is given them.
enum class Halves : uint8_t { kWiden, kKeep };

class ModelDecoder final : public Decoder {
 public:
  // With `total_bytes`, a length that reaches past the file's end is refused before anything is allocated for it.
  explicit ModelDecoder(int64_t total_bytes = kUnknownSize, Halves halves = Halves::kWiden);
  ~ModelDecoder() override;

  void Write(ByteSpan chunk) override;
  // Tensors with external data have none yet: see ExternalLocations.
  Model Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
  Halves halves_;
};

// The files still to be read, each once, as the model spells them. The decoder has refused any that is not a relative
// path inside the model's folder; a host that makes URLs of them must still percent-encode each part.
std::vector<std::string> ExternalLocations(Model& model);
// `model` must not be moved or edited while the decoder lives.
std::unique_ptr<ExternalDataDecoder> ExternalDataDecoderFor(Model& model, const std::string& location,
                                                            int64_t total_bytes = kUnknownSize);

// Leaves external data unread.
Model ReadModel(ByteSpan bytes, Halves halves = Halves::kWiden);
// Reads external data from beside the file.
Model ReadModelFile(const std::string& path, Halves halves = Halves::kWiden);

// One file with all tensors inside. Fails with kUnsupported past limits::kFileBytes.
Encoder EncodeModel(const Model& model);

struct NamedEncoder {
  std::string name;
  Encoder encoder;
};

// The file `name` and, if that would be larger than `most_bytes`, its initializers in `name`_data, `name`_data_1 and so
// on, as transformers.js names them. A tensor that is larger by itself has a file of its own.
std::vector<NamedEncoder> EncodeModelFiles(Model model, const std::string& name, int64_t most_bytes);

}  // namespace ontrain::onnx
