#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/external_data.h"
#include "formats/properties.h"
#include "formats/stored_tensor.h"
#include "formats/stream.h"

// ONNX Runtime's training checkpoint: versions 1 and 2 are read, and 2 is written. Bad bytes fail with
// kInvalidCheckpoint.
namespace ontrain {

class FlatFileReader;

struct ParameterMoments {
  std::string parameter;
  // ONNX Runtime names them "momentum0" and, for AdamW, "momentum1".
  std::vector<StoredTensor> moments;
};

struct OptimizerGroup {
  std::string name = "group0";
  // Completed optimizer steps.
  int64_t step = 0;
  float initial_learning_rate = 0;
  std::vector<ParameterMoments> states;
};

struct Checkpoint {
  // In the file's order, each name once. They are written sorted by name.
  std::vector<StoredTensor> trainable;
  std::vector<StoredTensor> frozen;
  std::vector<OptimizerGroup> optimizer_groups;
  Properties properties;
  // The parameters are names only, without dimensions or data.
  bool nominal = false;
  // Set by reading: the file is as we wrote it, by its checksum. If not, another program saved it last, and any
  // `ontrain.*` run state in it is stale.
  bool sealed = false;
};

class CheckpointDecoder final : public Decoder {
 public:
  // With kProperties, a sealed file is checked to its end, but its tensors are left out and take no memory. Another
  // program's file cannot be read in one sweep, and is always read whole.
  enum class Contents : uint8_t { kAll, kProperties };

  explicit CheckpointDecoder(int64_t total_bytes = kUnknownSize, Contents contents = Contents::kAll);
  ~CheckpointDecoder() override;

  void Write(ByteSpan chunk) override;
  // Tensors with external data have none yet: see NeedsExternalData.
  Checkpoint Finish();

 private:
  Checkpoint checkpoint_;
  std::unique_ptr<FlatFileReader> reader_;
};

// The one side file is named as the checkpoint, with this added.
inline constexpr const char* kCheckpointDataSuffix = ".data";
bool NeedsExternalData(const Checkpoint& checkpoint);
// `checkpoint` must not be moved or edited while the decoder lives.
std::unique_ptr<ExternalDataDecoder> ExternalDataDecoderFor(Checkpoint& checkpoint, int64_t total_bytes = kUnknownSize);

// Fails if the checkpoint has external data.
Checkpoint ReadCheckpoint(ByteSpan bytes);
// Reads external data from beside the file.
Checkpoint ReadCheckpointFile(const std::string& path);

// Fails with kUnsupported past limits::kCheckpointBytes. Past limits::kFileBytes, no other program can read the file.
Encoder EncodeCheckpoint(const Checkpoint& checkpoint);

}  // namespace ontrain
