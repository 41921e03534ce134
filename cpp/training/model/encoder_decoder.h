#pragma once

#include <cstdint>

#include "formats/onnx.h"

namespace ontrain {

// One model from the two files that Optimum exports: encoder_model.onnx, and decoder_model.onnx or
// decoder_model_merged.onnx. It takes the encoder's inputs and "decoder_input_ids", and gives the decoder's outputs.
// Modules get the paths that they have in transformers, and a matrix that both files hold becomes one.
onnx::Model JoinEncoderAndDecoder(onnx::Model encoder, onnx::Model decoder);

enum class ModelHalf : uint8_t { kEncoder, kDecoder };

// Cuts a model that was joined down to one half, with the inputs and outputs of Optimum's file for that.
void KeepHalf(onnx::Model& joined, ModelHalf half);

}  // namespace ontrain
