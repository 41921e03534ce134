#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "training/passes/runner.h"

namespace ontrain::training {

// A training pass in two halves, for a loss that is computed elsewhere.
//
// Only the second half says which outputs have gradients, so the first guesses that it will be as last time. If it is
// not, or another call has used the arena since, the first half runs again, with the same random numbers.
class SplitPass {
 public:
  SplitPass(TrainableModel& model, Runner& runner) : model_(model), runner_(runner) {}

  std::vector<NamedTensor> Forward(const Feeds& feeds);
  std::vector<NamedTensor> Backward(const Feeds& output_gradients, const Names& inputs, GradientStore& gradients);

 private:
  struct Request {
    Names seeded;
    Names inputs;
  };

  struct Pending {
    Pass pass;
    Program program;
    // Runner::runs and TrainingState::version, as the first half left them.
    int64_t runs = 0;
    int64_t version = 0;
    // An earlier pass was not consumed either.
    bool doubled = false;
  };

  Program Prepare(Pass& pass, const Request& request);
  Request Check(const Pending& pending, const Feeds& output_gradients, const Names& inputs) const;

  TrainableModel& model_;
  Runner& runner_;
  std::optional<Request> last_request_;
  std::optional<Pending> pending_;
};

}  // namespace ontrain::training
