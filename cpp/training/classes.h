#pragma once

#include <string>

#include "formats/onnx.h"
#include "training/options.h"
#include "training/values.h"

// From a classifier's output to named classes.
namespace ontrain::training {

struct Classifier {
  std::string output;
  Scores holds = Scores::kLogits;
  // Each class is present or not by itself.
  bool is_multi_label = false;
};

// What an export says of its classes, in its metadata.
struct Classes {
  Names names;
  bool is_multi_label = false;
};
Classes RecordedClasses(const onnx::Model& model);
void RecordClasses(const Classes& classes, onnx::Model& model);
// Whether there is a name for each class that the output declares.
bool NamesAllClasses(const Names& names, const onnx::ValueInfo& output);

// Classes without `names` are called by their indices.
Classification Rank(const Classifier& classifier, const Tensor& scores, const Names& names);

}  // namespace ontrain::training
