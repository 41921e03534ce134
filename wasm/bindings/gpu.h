#pragma once

#include <emscripten/val.h>

#include <memory>

#include "backend/backend.h"

namespace ontrain::bindings {

// From undefined, "cpu", or a Driver of js/core/gpu.
std::shared_ptr<backend::Backend> ToBackend(const emscripten::val& choice);

}  // namespace ontrain::bindings
