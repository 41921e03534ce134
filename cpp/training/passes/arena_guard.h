#pragma once

#include <exception>

#include "training/passes/runner.h"

namespace ontrain::training {

// Frees the arena if its scope is left by a failure. A large batch whose activations just fitted would otherwise keep
// the memory that a smaller one needs for its gradients, its moments or its outputs.
class ArenaGuard {
 public:
  explicit ArenaGuard(Runner& runner) : runner_(runner) {}
  ArenaGuard(const ArenaGuard&) = delete;
  ArenaGuard& operator=(const ArenaGuard&) = delete;
  ~ArenaGuard() {
    if (std::uncaught_exceptions() > earlier_failures_) runner_.ReleaseArena();
  }

 private:
  Runner& runner_;
  int earlier_failures_ = std::uncaught_exceptions();
};

}  // namespace ontrain::training
