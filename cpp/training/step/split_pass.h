#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/pending.h"
#include "training/step/trainer.h"

namespace ontrain::training {

// A training pass in two calls, for a loss that is computed elsewhere.
//
// Only Backward says which outputs have gradients, so Forward guesses that it will be as last time. If it is not, or
// another call has used the arena since, Backward runs the forward half again, with the same random numbers.
class SplitPass {
 public:
  // Which gradients a plan takes and gives.
  struct Request {
    Names seeded_outputs;
    Names inputs;
  };

  explicit SplitPass(Trainer& trainer) : trainer_(trainer), runner_(trainer.runner()) {}

  backend::Pending<Feeds> Forward(const Feeds& feeds, bool aside);
  backend::Pending<Feeds> Backward(const Feeds& output_gradients, const Names& inputs);

  // Sets the pass's key.
  static std::shared_ptr<const CompiledPass> Prepare(Runner& runner, Pass& pass, const Request& request);

 private:
  // A forward half that waits for its Backward.
  struct Open {
    Pass pass;
    std::shared_ptr<const CompiledPass> compiled;
    // Runner::arena_uses and TrainingState::revision, as it left them.
    int64_t arena_uses = 0;
    int64_t revision = 0;
    // The Forward before it had no Backward either, so it is unclear which of the two the gradients are of.
    bool ambiguous = false;
  };

  [[nodiscard]] Request Check(const Feeds& output_gradients, const Names& inputs) const;

  Trainer& trainer_;
  Runner& runner_;
  std::optional<Request> last_request_;
  std::optional<Open> open_;
};

}  // namespace ontrain::training
