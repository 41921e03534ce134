#pragma once

#include <cstdint>

#include "training/spec/training_spec.h"
#include "training/step/plan_cache.h"
#include "training/values.h"

namespace ontrain::training {

// One run of a plan that applies the model: forward, and perhaps backward.
struct Pass {
  // The model's inputs, checked and with those filled in that callers may omit.
  Feeds feeds;
  // Dropout and BatchNorm behave as in training, and the trainable weights can have gradients.
  bool training = false;
  // The plan has probes, and writes nothing that lasts: the gradients are outputs.
  bool probed = false;
  // All else that the plan depends on.
  PlanKey key{};
  const Overlay* overlay = nullptr;
  // False for a plan that will not be wanted again.
  bool cached = true;

  // The plan does not depend on the rest.
  // Inference takes the weights themselves, not their moving averages.
  bool current_weights = false;
  // With the seed, the key of a training pass's random numbers.
  int64_t number = 0;
  // For the plan's kArgument slots.
  Feeds arguments{};
  // The feeds without data are on the back end already, and the caller binds them.
  bool has_resident_feeds = false;
};

}  // namespace ontrain::training
