#include "bindings/custom_ops.h"

#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "bindings/convert.h"

namespace ontrain::bindings {
namespace {

#ifdef __wasm32__
// js/custom/abi.ts reads these structs.
static_assert(sizeof(OntrainTensor) == 88 && offsetof(OntrainTensor, data) == 80);
static_assert(sizeof(OntrainAttribute) == 24 && sizeof(OntrainCall) == 32 && sizeof(OntrainOp) == 20);
#endif

CustomOp::Function ToFunction(const val& function) {
  if (function.isUndefined()) return nullptr;
  return [function](OntrainCall& call) {
    const val message = function(ViewOf({})["buffer"], static_cast<double>(reinterpret_cast<uintptr_t>(&call)));
    if (!message.isUndefined()) Fail(ErrorCode::kCustomOp, ToString(message));
  };
}

}  // namespace

std::vector<CustomOp> ToCustomOps(const val& ops) {
  return ToVector(ops, [](const val& op) {
    return CustomOp{ToString(op["domain"]), ToString(op["name"]), ToFunction(op["outputs"]), ToFunction(op["forward"]),
                    ToFunction(op["backward"])};
  });
}

}  // namespace ontrain::bindings
