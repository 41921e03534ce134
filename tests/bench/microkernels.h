#pragma once

#include <functional>
#include <string>
#include <vector>

// Our elementwise, reducing and 4-bit kernels beside XNNPACK's, on one thread and on data that stay in the cache.
namespace ontrain::bench {

struct Pairing {
  std::string name;
  std::function<void()> ours;
  std::function<void()> xnnpack;
};

// Empty without relaxed SIMD.
std::vector<Pairing> Pairings();

}  // namespace ontrain::bench
