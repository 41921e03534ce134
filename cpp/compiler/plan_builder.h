#pragma once

#include <string>
#include <vector>

#include "compiler/compile.h"
#include "graph/graph.h"
#include "graph/plan.h"

namespace ontrain {

// A graph, with the goals and the signature of the plan that it will become. It numbers the slots, so that its users
// only name them.
class PlanBuilder {
 public:
  explicit PlanBuilder(Evaluator evaluator) : graph_(evaluator) {}

  [[nodiscard]] Graph& graph() { return graph_; }

  Value Input(Slot slot);
  Value Argument(std::string name, DataType type, Shape shape);
  // The plan may come to depend on the values of a small feed: see ConsultedFeeds.
  Value Feed(std::string name, const Tensor& current);
  // An argument that shapes may depend on. They take it to be `assumed`, whatever a run is given.
  Value Assumed(std::string name, const Tensor& assumed);

  // The forward half computes an output. One without a name is merely kept for the backward half.
  void Output(std::string name, Value value);
  // An output of the backward half: the gradient of `value`.
  void OutputGradient(std::string name, Value value);
  void Store(Value target, Value value);

  void Seed(Value value, Value gradient) { goals_.seeds.push_back({value, gradient}); }
  // The gradients of `inputs`, from that of `value`, as ordinary values that the forward half can compute.
  std::vector<Value> GradientsNow(Value value, Value gradient, std::vector<Value> inputs);
  // Has the backward half add the gradient of `parameter` to the kGradient slot of this name.
  void Accumulate(std::string name, Value parameter, ByRows by_rows = ByRows::kNever);

  struct Options {
    bool recompute = false;
    PlanLimits limits{};
    bool probed = false;
  };
  // Once only.
  Plan Compile(Options options);
  // The feeds whose values have decided a shape or a branch.
  [[nodiscard]] std::vector<std::string> ConsultedFeeds() const;

 private:
  int AddSlot(Slot slot);

  Graph graph_;
  Goals goals_;
  std::vector<std::string> gradient_names_;
};

}  // namespace ontrain
