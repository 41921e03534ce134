#pragma once

#include <emscripten/val.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "formats/external_data.h"
#include "formats/onnx.h"
#include "formats/onnx_io.h"
#include "formats/stream.h"

// Files cross in chunks, in both directions.
namespace ontrain::bindings {

// Takes one file after another from JavaScript: for each, Begin, its chunks and Finish.
class FileReader {
 public:
  FileReader() = default;
  FileReader(const FileReader&) = delete;
  FileReader& operator=(const FileReader&) = delete;
  virtual ~FileReader() = default;

  virtual void Begin(int64_t total_bytes) = 0;
  virtual Decoder& decoder() = 0;
  virtual void Finish() = 0;
};

// The model, and then each file of its external data.
class ModelReader final : public FileReader {
 public:
  void Begin(int64_t total_bytes) override;
  Decoder& decoder() override;
  void Finish() override;

  // Says what the next file is.
  void SelectExternal(std::string location) { location_ = std::move(location); }
  onnx::Model& model() { return model_; }

 private:
  onnx::Model model_;
  std::optional<std::string> location_;
  std::unique_ptr<onnx::ModelDecoder> main_;
  std::unique_ptr<ExternalDataDecoder> external_;
};

emscripten::val FromEncoder(Encoder encoder);

}  // namespace ontrain::bindings
