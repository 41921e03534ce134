#include "training/generation/sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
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

// The least weight of the fewest heaviest tokens that have the share `top_p` of all weight.
double LeastInNucleus(std::vector<double> weights, double top_p) {
  std::ranges::sort(weights, std::greater<>());
  double missing = top_p * std::accumulate(weights.begin(), weights.end(), 0.0);
  for (const double weight : weights) {
    missing -= weight;
    if (missing <= 0) return weight;
  }
  return 0;
}

}  // namespace

void PenalizeRepetition(std::span<float> logits, std::span<const int64_t> tokens, double penalty) {
  std::vector<bool> is_done(logits.size());
  const auto factor = static_cast<float>(penalty);
  for (const int64_t token : tokens) {
    if (token >= std::ssize(logits) || is_done[token]) continue;
    is_done[token] = true;
    logits[token] = logits[token] < 0 ? logits[token] * factor : logits[token] / factor;
  }
}

int64_t PickToken(std::span<const float> logits, const GenerateOptions& options, double random) {
  const auto best = std::max_element(logits.begin(), logits.end());
  if (!std::isfinite(*best) || std::any_of(logits.begin(), logits.end(), [](float x) { return std::isnan(x); })) {
    Fail(ErrorCode::kNonFinite, "The model's logits are not finite, so there is no next token. Check its weights.");
  }
  const double temperature = options.temperature.value_or(options.top_k || options.top_p ? 1 : 0);
  if (temperature == 0) return best - logits.begin();

  const float lowest = LowestKept(logits, options.top_k.value_or(std::ssize(logits)));
  std::vector<double> weights;
  for (const float logit : logits) weights.push_back(logit >= lowest ? std::exp((logit - *best) / temperature) : 0);
  const double least = options.top_p ? LeastInNucleus(weights, *options.top_p) : 0;
  std::vector<double> running_sums;
  double sum = 0;
  for (const double weight : weights) {
    if (weight >= least) sum += weight;
    running_sums.push_back(sum);
  }
  return std::upper_bound(running_sums.begin(), running_sums.end() - 1, random * sum) - running_sums.begin();
}

}  // namespace ontrain::training
