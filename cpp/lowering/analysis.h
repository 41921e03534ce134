#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "lowering/registry.h"

namespace ontrain::onnx {
struct Model;
}  // namespace ontrain::onnx

// What is known of a model without its shapes. All of it looks into subgraphs and local functions, in linear time.
namespace ontrain::lowering {

struct Blocker {
  // The operator, with its domain unless that is ONNX's; or "input", "output" or "initializer".
  std::string op;
  std::string node;
  std::string reason;
};

// Every operator, attribute and type that the outputs need and that cannot be lowered.
std::vector<Blocker> FindBlockers(const onnx::Model& model, const Registry& registry);
// Those of them that the wanted values need.
std::vector<Blocker> FindBlockers(const onnx::Model& model, const Registry& registry,
                                  std::span<const std::string> wanted);

// What becomes of a value on the way to the model's outputs. A weight has `gradient` and neither of the others.
struct Use {
  // A gradient can reach it, if it is float.
  bool gradient = false;
  // Its values decide a shape or a branch, as Resize's scales do, so it cannot be a parameter.
  bool constant = false;
  // It is a running mean or variance.
  bool statistic = false;
};

// By name, for the values of the main graph, its branches and its loops that the model's outputs need.
std::unordered_map<std::string, Use> FindUses(const onnx::Model& model, const Registry& registry);

}  // namespace ontrain::lowering
