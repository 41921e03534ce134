#pragma once

#include "formats/onnx.h"
#include "training/artifacts.h"
#include "training/options.h"
#include "training/values.h"

namespace ontrain::training {

// What a session made from artifacts must know, beside its model and options.
struct ArtifactTraits {
  bool has_eval_model = false;
  bool has_optimizer_model = false;
  // The outputs of the model that the artifacts were made from, which a caller means by default. Empty if the eval
  // model has outputs beside its loss, or does not show them.
  Names original_outputs;
};

struct ConvertedArtifacts {
  // The forward half and the loss, with the parameters as initializers.
  onnx::Model model;
  TrainingOptions options;
  ArtifactTraits traits;
  bool nominal = false;
};

// Fails, naming the file that is wrong, if they do not belong together.
ConvertedArtifacts ConvertArtifacts(Artifacts artifacts);

}  // namespace ontrain::training
