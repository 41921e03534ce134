#pragma once

#include <vector>

#include "backend/pending.h"
#include "training/step/trainer.h"

// The memory and the time that a step takes, as TrainingSession's methods of these names give them.
namespace ontrain::training {

MemoryEstimate EstimateMemory(Runner& runner, const Feeds& placeholders);
bool IsFrozenPartCostly(Runner& runner, const Feeds& feeds);
backend::Pending<std::vector<backend::KernelTiming>> Profile(Trainer& trainer, const Feeds& feeds);

}  // namespace ontrain::training
