#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx.h"
#include "training/options.h"
#include "training/values.h"

// Module paths, and the patterns that choose by them.
namespace ontrain::training {

// The parts between "." and "/".
std::vector<std::string_view> PartsOf(std::string_view name);

// The PyTorch module that a node came from, such as "layers.0.attention.query"; empty if the file does not tell.
std::string ModuleOf(const onnx::Node& node);
// The module that a parameter's own name implies: all but its last part.
std::string ModuleInName(std::string_view name);

// Whether the pattern matches one of the names of a thing.
bool Matches(const Pattern& pattern, const Names& names);

// " Did you mean ...?" with the candidates that are nearest to `text`, or nothing if there are none.
std::string Suggestions(std::string_view text, const Names& candidates);

}  // namespace ontrain::training
