#include "training/generation/sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "base/error.h"

namespace ontrain::training {
namespace {

// As in Hugging Face, all that tie with the k-th stay.
float LowestKept(std::span<const float> logits, int64_t top_k) {
  if (top_k >= std::ssize(logits)) return -std::numeric_limits<float>::infinity();
  std::vector<float> ranked(logits.begin(), logits.end());
  const auto last = ranked.begin() + static_cast<std::ptrdiff_t>(top_k - 1);
  std::nth_element(ranked.begin(), last, ranked.end(), std::greater<>());
  return *last;
}

}  // namespace

int64_t PickToken(std::span<const float> logits, const GenerateOptions& options, double random) {
  const auto best = std::max_element(logits.begin(), logits.end());
  if (!std::isfinite(*best) || std::any_of(logits.begin(), logits.end(), [](float x) { return std::isnan(x); })) {
    Fail(ErrorCode::kNonFinite, "The model's logits are not finite, so there is no next token. Check its weights.");
  }
  const double temperature = options.temperature.value_or(options.top_k ? 1 : 0);
  if (temperature == 0) return best - logits.begin();

  const float lowest = LowestKept(logits, options.top_k.value_or(std::ssize(logits)));
  std::vector<double> running_sums;
  double sum = 0;
  for (const float logit : logits) {
    if (logit >= lowest) sum += std::exp((logit - *best) / temperature);
    running_sums.push_back(sum);
  }
  return std::upper_bound(running_sums.begin(), running_sums.end() - 1, random * sum) - running_sums.begin();
}

}  // namespace ontrain::training
