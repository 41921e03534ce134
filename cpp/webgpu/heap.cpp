#include "webgpu/heap.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace ontrain::webgpu {
namespace {

// A cache line of most GPUs.
constexpr int64_t kAlignment = 128;
constexpr int64_t kLeastPageBytes = int64_t{4} << 20;
constexpr int64_t kMostPageBytes = int64_t{64} << 20;

}  // namespace

Heap::Block::Block(std::shared_ptr<Heap> heap, Page& page, Gaps::iterator gap, int64_t bytes)
    : heap_(std::move(heap)), page_(page) {
  if (gap->second > bytes) page.gaps.emplace(gap->first + bytes, gap->second - bytes);
  place_ = page.gaps.extract(gap);
  place_.mapped() = bytes;
}

Heap::Block::~Block() {
  Gaps& gaps = page_.gaps;
  const auto join_next = [&](Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps.end() || next->first != gap->first + gap->second) return;
    gap->second += next->second;
    gaps.erase(next);
  };
  const auto freed = gaps.insert(std::move(place_)).position;
  join_next(freed);
  if (freed != gaps.begin()) join_next(std::prev(freed));
}

int64_t Heap::page_bytes() const { return device_->page_limit() / kAlignment * kAlignment; }

void Heap::RequireFits(int64_t bytes, const char* what) const {
  if (bytes <= page_bytes()) return;
  Fail(ErrorCode::kOutOfMemory, "This GPU binds at most ", page_bytes(), " bytes at once, too few for ", what, " of ",
       bytes,
       ". Unless that is a weight, use a smaller batch or shorter inputs. The backend \"cpu\" has no such limit.");
}

int64_t Heap::Padded(int64_t bytes, const char* what) const {
  RequireFits(bytes, what);
  return RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
}

std::shared_ptr<Block> Heap::OnNewPage(int64_t bytes, int64_t capacity) {
  DestroyEmptyPages();
  Page& page = pages_.emplace_back(Page{++last_id_, capacity, {{0, capacity}}});
  device_->CreatePage(page.id, capacity);
  return std::make_shared<Block>(shared_from_this(), page, page.gaps.begin(), bytes);
}

std::shared_ptr<Block> Heap::Allocate(int64_t bytes, const char* what) {
  bytes = Padded(bytes, what);
  for (Page& page : pages_) {
    // A small tensor must not keep alive the page that a large one has left.
    if (page.bytes > kMostPageBytes && page.bytes != bytes) continue;
    const auto gap = std::ranges::find_if(page.gaps, [&](const auto& each) { return each.second >= bytes; });
    if (gap != page.gaps.end()) return std::make_shared<Block>(shared_from_this(), page, gap, bytes);
  }
  const int64_t usual = std::min(std::clamp(shared_bytes_, kLeastPageBytes, kMostPageBytes), page_bytes());
  shared_bytes_ += std::max(bytes, usual);
  return OnNewPage(bytes, std::max(bytes, usual));
}

std::shared_ptr<Block> Heap::AllocateAlone(int64_t bytes, const char* what) {
  bytes = Padded(bytes, what);
  return OnNewPage(bytes, bytes);
}

void Heap::DestroyEmptyPages() {
  pages_.remove_if([&](const Page& page) {
    const bool is_empty = !page.gaps.empty() && page.gaps.begin()->second == page.bytes;
    if (is_empty) device_->DestroyPage(page.id);
    return is_empty;
  });
}

}  // namespace ontrain::webgpu
