// Custom operators for ontrain, in C or C++. A library defines RegisterCustomOps. `ontrain-compile` turns it into a
// .wasm file for `customOps`, and the same source links into a program that uses the native C++ API.
#ifndef ONTRAIN_CUSTOM_OP_H
#define ONTRAIN_CUSTOM_OP_H

// NOLINTBEGIN: this is C.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ONTRAIN_CUSTOM_OP_VERSION 1
#define ONTRAIN_MAX_RANK 8
#define ONTRAIN_MAX_OUTPUTS 64

// Element types, numbered as in ONNX. A bool is one byte.
enum {
  ONTRAIN_ABSENT = 0,
  ONTRAIN_FLOAT32 = 1,
  ONTRAIN_UINT8 = 2,
  ONTRAIN_INT8 = 3,
  ONTRAIN_INT32 = 6,
  ONTRAIN_INT64 = 7,
  ONTRAIN_BOOL = 9
};

typedef struct OntrainTensor {
  int32_t type;
  int32_t rank;
  int64_t dims[ONTRAIN_MAX_RANK];
  // The product of the dims.
  int64_t size;
  // Row-major. NULL if the tensor is absent, and in a shape rule.
  void* data;
} OntrainTensor;

// One of `numbers`, `strings` and `tensor` is set. Floats and integers both come as numbers.
typedef struct OntrainAttribute {
  const char* name;
  int32_t is_list;
  int32_t count;
  const double* numbers;
  const char* const* strings;
  const OntrainTensor* tensor;
} OntrainAttribute;

// One node's tensors and attributes, valid during the call.
typedef struct OntrainCall {
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  // Only to be read. An optional input that the node skips is absent.
  const OntrainTensor* inputs;
  OntrainTensor* outputs;
  // Only in backward: one for each output, and one for each input, absent where no gradient is needed.
  const OntrainTensor* output_gradients;
  const OntrainTensor* input_gradients;
  const OntrainAttribute* attributes;
} OntrainCall;

// Gives NULL, or an error message that stays valid until the next call. Equal calls must give equal results.
typedef const char* (*OntrainFunction)(OntrainCall* call);

typedef struct OntrainOp {
  const char* domain;
  const char* name;
  // The shape rule: calls OntrainAddOutput for each output.
  OntrainFunction outputs;
  // Fills the outputs, which start as zeros.
  OntrainFunction forward;
  // Fills the input gradients that are present, which start as zeros. NULL if the operator has no gradient.
  OntrainFunction backward;
} OntrainOp;

typedef struct OntrainLibrary {
  // ONTRAIN_CUSTOM_OP_VERSION.
  int32_t version;
  int32_t op_count;
  const OntrainOp* ops;
} OntrainLibrary;

// What a library defines. The result, and all that it points to, must be static.
#ifdef __wasm__
__attribute__((export_name("RegisterCustomOps")))
#endif
const OntrainLibrary* RegisterCustomOps(void);

// Gives NULL or an error message, which a shape rule can return.
static inline const char* OntrainAddOutput(OntrainCall* call, int32_t type, int32_t rank, const int64_t* dims) {
  if (call->output_count >= ONTRAIN_MAX_OUTPUTS) return "an operator can have at most 64 outputs";
  if (rank < 0 || rank > ONTRAIN_MAX_RANK) return "an output can have at most 8 axes";
  OntrainTensor* output = &call->outputs[call->output_count++];
  output->type = type;
  output->rank = rank;
  for (int32_t axis = 0; axis < rank; ++axis) output->dims[axis] = dims[axis];
  return NULL;
}

// NULL if the node has no such attribute.
static inline const OntrainAttribute* OntrainFindAttribute(const OntrainCall* call, const char* name) {
  for (int32_t i = 0; i < call->attribute_count; ++i) {
    if (strcmp(call->attributes[i].name, name) == 0) return &call->attributes[i];
  }
  return NULL;
}

// A float or integer attribute, or `fallback` if the node has none of that name.
static inline double OntrainNumber(const OntrainCall* call, const char* name, double fallback) {
  const OntrainAttribute* attribute = OntrainFindAttribute(call, name);
  return attribute != NULL && attribute->numbers != NULL && attribute->count > 0 ? attribute->numbers[0] : fallback;
}

#ifdef __cplusplus
}
#endif
// NOLINTEND

#endif
