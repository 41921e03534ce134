#include "training/passes/gradient_store.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace ontrain::training {

GradientStore::GradientStore(const std::vector<ParameterInfo>& parameters)
    : parameters_(parameters), buffers_(parameters.size()), reached_(parameters.size()) {}

void GradientStore::Accumulate(std::span<const size_t> reached, FunctionRef<void(bool reset)> backward) {
  for (const size_t i : reached) {
    if (!buffers_[i].has_data()) buffers_[i] = Tensor(DataType::kFloat32, parameters_[i].dims);
  }
  if (resets_) {
    std::fill(reached_.begin(), reached_.end(), false);
    first_pass_ = passes_;
  }
  for (const size_t i : reached) {
    if (!resets_ && !reached_[i]) std::memset(data(i), 0, buffers_[i].byte_size());
    reached_[i] = true;
  }
  ++passes_;
  const bool was_spoiled = std::exchange(spoiled_, true) && !resets_;
  backward(resets_);
  spoiled_ = was_spoiled;
  resets_ = false;
}

void GradientStore::TakeBack(int64_t passes) {
  if (passes_ == passes) return;
  spoiled_ = first_pass_ < passes;
  if (spoiled_) return;
  std::fill(reached_.begin(), reached_.end(), false);
  resets_ = true;
}

void GradientStore::RequireWhole() const {
  if (!spoiled_) return;
  Fail(ErrorCode::kInvalidArgument,
       "The gradients are incomplete, because a step failed while adding to them. The "
       "weights are intact: call lazyResetGrad, and run the batches again.");
}

}  // namespace ontrain::training
