#pragma once

#include "training/state/sharing.h"

namespace ontrain::training {

// Fails with kUnsupported if the back end that `given` asks for cannot run the model. If it is optional, this instead
// replaces one that does not suit, and puts the reason in the spec's description.
void ChooseBackend(TrainingSpec& spec, GivenState& given);

}  // namespace ontrain::training
