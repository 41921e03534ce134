#pragma once

#include <string_view>

#include "training/spec/training_spec.h"
#include "training/values.h"

// The part of a model that training does not change, such as a frozen backbone, need only run once for each example.
namespace ontrain::training {

// A feed whose name is this and then that of a value takes the place of that value.
inline constexpr std::string_view kFrozenPrefix = "ontrain.frozen:";

// The last values before the `scored` ones that depend on the inputs and on frozen weights, but on nothing trainable or
// random. None unless at least half of the model's layers lie before them.
Names FindFrozenOutputs(const TrainingSpec& spec, const Names& scored);

// Likewise for generating with an encoder-decoder: the last values that depend on the encoder's inputs, but not on the
// decoder's. They are the same for every token.
Names FindEncodedValues(const TrainingSpec& spec);

// Removes the feeds with that prefix, and gives them under their values' names.
Feeds TakeFrozenFeeds(Feeds& feeds);

}  // namespace ontrain::training
