#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/properties.h"
#include "formats/stored_tensor.h"
#include "formats/stream.h"

// ONNX Runtime's .onnx_adapter. Bad bytes fail with kInvalidCheckpoint.
namespace ontrain {

class FlatFileReader;

struct AdapterFile {
  int32_t adapter_version = 0;
  int32_t model_version = 0;
  // ONNX Runtime feeds each to the model's input of its name.
  std::vector<StoredTensor> parameters;
  // Ours alone, in fields that ONNX Runtime does not read: what training needs in order to go on alike.
  std::vector<StoredTensor> extra_tensors;
  Properties properties;
};

class AdapterDecoder final : public Decoder {
 public:
  explicit AdapterDecoder(int64_t total_bytes = kUnknownSize);
  ~AdapterDecoder() override;

  void Write(ByteSpan chunk) override;
  AdapterFile Finish();

 private:
  AdapterFile adapter_;
  std::unique_ptr<FlatFileReader> reader_;
};

AdapterFile ReadAdapter(ByteSpan bytes);
AdapterFile ReadAdapterFile(const std::string& path);

Encoder EncodeAdapter(const AdapterFile& adapter);

}  // namespace ontrain
