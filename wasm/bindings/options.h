#pragma once

#include <emscripten/val.h>

#include "training/options.h"
#include "training/training_session.h"

namespace ontrain::bindings {

// From the form that js/session/options.ts gives. What is left out keeps the core's default.
TrainingOptions ToTrainingOptions(const emscripten::val& from);
Trainable ToTrainable(const emscripten::val& from);
ExportOptions ToExportOptions(const emscripten::val& from);
// The option `weights` can only be "current".
bool WantsCurrentWeights(const emscripten::val& options);

}  // namespace ontrain::bindings
