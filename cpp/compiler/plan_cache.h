#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "cpu/executable.h"

namespace ontrain {

// The executables that were used most recently, within a budget of bytes. The newest is always kept.
class PlanCache {
 public:
  static constexpr int64_t kDefaultBudgetBytes = int64_t{16} << 20;

  explicit PlanCache(int64_t budget_bytes = kDefaultBudgetBytes) : budget_bytes_(budget_bytes) {}

  // `purpose` spells out all that the graph depends on but the feeds, which are in slots 0, 1, ...
  // Gives null when nothing was compiled for these types and shapes, and for the values that the graph consulted.
  std::shared_ptr<cpu::Executable> Find(const std::string& purpose, std::span<const Tensor> feeds);
  std::shared_ptr<cpu::Executable> Insert(std::string purpose, std::span<const Tensor> feeds,
                                          std::span<const int> consulted_slots, Plan plan);
  void Clear() { entries_.clear(); }
  [[nodiscard]] size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::string purpose;
    // Placeholders, but for the consulted feeds.
    std::vector<Tensor> feeds;
    std::shared_ptr<cpu::Executable> executable;
  };

  int64_t budget_bytes_;
  // Most recently used first.
  std::list<Entry> entries_;
};

}  // namespace ontrain
