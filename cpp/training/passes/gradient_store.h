#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/tensor.h"
#include "training/values.h"

namespace ontrain::training {

// The gradients that backward passes have added up, by parameter. Each is allocated when one first reaches it.
class GradientStore {
 public:
  explicit GradientStore(const std::vector<ParameterInfo>& parameters);

  // Calls `backward`, which writes the gradients of the `reached` parameters: over what they hold, if it is told to
  // reset. If it fails, the gradients are spoiled.
  void Accumulate(std::span<const size_t> reached, FunctionRef<void(bool reset)> backward);
  // The next pass starts afresh. Until then, the gradients stay.
  void ResetLazily() { resets_ = true; }
  // Takes back the passes since `passes()` gave this, or spoils the gradients where earlier ones are mixed in.
  void TakeBack(int64_t passes);

  // Fails if the gradients are spoiled.
  void RequireWhole() const;
  // Null if no gradient has reached the parameter.
  [[nodiscard]] const Tensor* Find(size_t parameter) const {
    return reached_[parameter] ? &buffers_[parameter] : nullptr;
  }
  [[nodiscard]] std::byte* data(size_t parameter) const { return buffers_[parameter].data<std::byte>(); }
  // All that have begun.
  [[nodiscard]] int64_t passes() const { return passes_; }

 private:
  const std::vector<ParameterInfo>& parameters_;
  std::vector<Tensor> buffers_;
  std::vector<bool> reached_;
  bool resets_ = true;
  bool spoiled_ = false;
  int64_t passes_ = 0;
  // The number of passes before the first that the gradients hold.
  int64_t first_pass_ = 0;
};

}  // namespace ontrain::training
