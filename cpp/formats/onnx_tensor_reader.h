#pragma once

#include <memory>

#include "formats/onnx.h"
#include "formats/proto_stream.h"

namespace ontrain::onnx {

std::unique_ptr<MessageReader> TensorReaderFor(StoredTensor& tensor);
// Reads a SparseTensorProto into a dense tensor.
std::unique_ptr<MessageReader> SparseTensorReaderFor(StoredTensor& tensor);

Metadata ReadMetadata(const Field& entry);

}  // namespace ontrain::onnx
