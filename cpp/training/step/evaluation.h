#pragma once

#include "backend/pending.h"
#include "training/step/runner.h"

// The objective in inference mode, as TrainingSession's methods of these names give it.
namespace ontrain::training {

backend::Pending<StepResult> EvalStep(Runner& runner, const Feeds& feeds, const Names& outputs);
backend::Pending<EvaluationSums> Evaluate(Runner& runner, const Feeds& feeds, const Names& metrics,
                                          bool current_weights);

}  // namespace ontrain::training
