#pragma once

#include "training/trainable_model.h"
#include "training/values.h"

namespace ontrain::training {

// Saved runs hold these, so what goes into them must not change.
Fingerprints FingerprintsOf(const TrainableModel& model);

}  // namespace ontrain::training
