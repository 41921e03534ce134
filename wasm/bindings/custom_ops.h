#pragma once

#include <emscripten/val.h>

#include <vector>

#include "lowering/custom_ops.h"

namespace ontrain::bindings {

// From what js/custom/bridge.ts makes.
std::vector<CustomOp> ToCustomOps(const emscripten::val& ops);

}  // namespace ontrain::bindings
