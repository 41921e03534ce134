#pragma once

#include <emscripten/val.h>

#include "training/options.h"

namespace ontrain::bindings {

// From a string or a RegExp.
Pattern ToPattern(const emscripten::val& pattern);
// From the form that js/session/options.ts gives. What is left out keeps the core's default.
TrainingOptions ToTrainingOptions(const emscripten::val& from);

}  // namespace ontrain::bindings
