#pragma once

#include "base/names.h"
#include "formats/onnx.h"

namespace ontrain::training {

// Stores the float32 matrices of linear layers, but for those in `kept`, in the forms of ONNX Runtime's quantizers.
//   8 bits: MatMulInteger, on bytes with a range for each output. A table that is looked up has one range.
//   4 bits: MatMulNBits, in symmetric blocks of 32. Tables stay as they are.
// A matrix that something else reads too stays as it is for all, so what is tied stays tied. Fails if that leaves none.
void Quantize(onnx::Model& model, int bits, const NameSet& kept);

}  // namespace ontrain::training
