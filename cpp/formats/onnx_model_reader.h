#pragma once

#include <memory>

#include "formats/onnx.h"
#include "formats/proto_stream.h"

namespace ontrain::onnx {

std::unique_ptr<MessageReader> ModelReaderFor(Model& model);

}  // namespace ontrain::onnx
