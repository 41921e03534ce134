// The two operators of ONNX Runtime's custom operator example, as a library for ontrain:
//   npx ontrain-compile example.cpp -o example.wasm
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>

#include "ontrain_custom_op.h"

namespace {

template <typename T>
T* Elements(const OntrainTensor& tensor) {
  return static_cast<T*>(tensor.data);
}

bool TakesFloats(const OntrainCall* call, int count) {
  return call->input_count == count && std::all_of(call->inputs, call->inputs + count, [](const OntrainTensor& input) {
           return input.type == ONTRAIN_FLOAT32;
         });
}

// CustomOpOne: the sum of two tensors.

const char* SumOutputs(OntrainCall* call) {
  if (!TakesFloats(call, 2)) return "it takes two float32 tensors";
  const OntrainTensor& first = call->inputs[0];
  if (first.size != call->inputs[1].size) return "its inputs must have equally many elements";
  return OntrainAddOutput(call, ONTRAIN_FLOAT32, first.rank, first.dims);
}

const char* SumForward(OntrainCall* call) {
  const float* a = Elements<float>(call->inputs[0]);
  const float* b = Elements<float>(call->inputs[1]);
  auto* sum = Elements<float>(call->outputs[0]);
  for (int64_t i = 0; i < call->outputs[0].size; ++i) sum[i] = a[i] + b[i];
  return nullptr;
}

const char* SumBackward(OntrainCall* call) {
  for (int input = 0; input < call->input_count; ++input) {
    const OntrainTensor& gradient = call->input_gradients[input];
    if (gradient.type == ONTRAIN_ABSENT) continue;
    std::copy_n(Elements<float>(call->output_gradients[0]), gradient.size, Elements<float>(gradient));
  }
  return nullptr;
}

// CustomOpTwo: the nearest int32, with halves going away from zero. Integers have no gradient.

const char* RoundOutputs(OntrainCall* call) {
  if (!TakesFloats(call, 1)) return "it takes one float32 tensor";
  return OntrainAddOutput(call, ONTRAIN_INT32, call->inputs[0].rank, call->inputs[0].dims);
}

const char* RoundForward(OntrainCall* call) {
  const float* x = Elements<float>(call->inputs[0]);
  auto* rounded = Elements<int32_t>(call->outputs[0]);
  for (int64_t i = 0; i < call->outputs[0].size; ++i) rounded[i] = static_cast<int32_t>(std::lround(x[i]));
  return nullptr;
}

constexpr OntrainOp kOps[] = {
    {"test.customop", "CustomOpOne", SumOutputs, SumForward, SumBackward},
    {"test.customop", "CustomOpTwo", RoundOutputs, RoundForward, nullptr},
    {"v2", "CustomOpOne", SumOutputs, SumForward, SumBackward},
    {"v2", "CustomOpTwo", RoundOutputs, RoundForward, nullptr},
};

}  // namespace

const OntrainLibrary* RegisterCustomOps() {
  static constexpr OntrainLibrary kLibrary = {ONTRAIN_CUSTOM_OP_VERSION, std::size(kOps), kOps};
  return &kLibrary;
}
