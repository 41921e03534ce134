#include "compiler/plan_cache.h"

#include <algorithm>

namespace ontrain {
namespace {

bool Matches(const Tensor& known, const Tensor& feed) {
  return known.has_data() ? known == feed : known.type() == feed.type() && known.shape() == feed.shape();
}

}  // namespace

std::shared_ptr<cpu::Executable> PlanCache::Find(const std::string& purpose, std::span<const Tensor> feeds) {
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.purpose == purpose &&
           std::equal(entry.feeds.begin(), entry.feeds.end(), feeds.begin(), feeds.end(), Matches);
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->executable;
}

std::shared_ptr<cpu::Executable> PlanCache::Insert(std::string purpose, std::span<const Tensor> feeds,
                                                   std::span<const int> consulted_slots, Plan plan) {
  Entry entry{std::move(purpose), {}, std::make_shared<cpu::Executable>(std::move(plan))};
  for (const Tensor& feed : feeds) entry.feeds.push_back(Tensor::Placeholder(feed.type(), feed.shape()));
  for (const int slot : consulted_slots) entry.feeds[slot] = feeds[slot].Clone();
  entries_.push_front(std::move(entry));

  int64_t bytes = 0;
  auto kept = entries_.begin();
  for (; kept != entries_.end(); ++kept) {
    bytes += kept->executable->footprint_bytes();
    if (bytes > budget_bytes_ && kept != entries_.begin()) break;
  }
  entries_.erase(kept, entries_.end());
  return entries_.front().executable;
}

}  // namespace ontrain
