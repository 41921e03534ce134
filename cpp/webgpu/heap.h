#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>

#include "webgpu/device.h"

namespace ontrain::webgpu {

// Cuts tensors out of a few large pages. So one dispatch can reach many tensors, and a steady step, whose feeds take
// the places of the last one's, creates no buffer.
class Heap : public std::enable_shared_from_this<Heap> {
  // Sizes by offset.
  using Gaps = std::map<int64_t, int64_t>;
  struct Page {
    uint32_t id = 0;
    int64_t bytes = 0;
    Gaps gaps;
  };

 public:
  class Block : public backend::Resource {
   public:
    Block(std::shared_ptr<Heap> heap, Page& page, Gaps::iterator gap, int64_t bytes);
    ~Block() override;

    [[nodiscard]] uint32_t page() const { return page_.id; }
    [[nodiscard]] int64_t offset() const { return place_.key(); }
    [[nodiscard]] int64_t bytes() const { return place_.mapped(); }

   private:
    std::shared_ptr<Heap> heap_;
    Page& page_;
    // The gap that it will leave, made beforehand so that freeing cannot fail.
    Gaps::node_type place_;
  };

  explicit Heap(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  [[nodiscard]] Device& device() const { return *device_; }
  // The largest block.
  [[nodiscard]] int64_t page_bytes() const;
  // Fails with kOutOfMemory, naming `what`, if no block is that large. So do the next two.
  void RequireFits(int64_t bytes, const char* what) const;

  std::shared_ptr<Block> Allocate(int64_t bytes, const char* what);
  // On a page of its own, so that which operands share a page, and with that the shaders, does not depend on its size.
  std::shared_ptr<Block> AllocateAlone(int64_t bytes, const char* what);
  void DestroyEmptyPages();

 private:
  [[nodiscard]] int64_t Padded(int64_t bytes, const char* what) const;
  std::shared_ptr<Block> OnNewPage(int64_t bytes, int64_t capacity);

  std::shared_ptr<Device> device_;
  std::list<Page> pages_;
  uint32_t last_id_ = 0;
  // What shared pages have held so far. The next one is as large again.
  int64_t shared_bytes_ = 0;
};

using Block = Heap::Block;

}  // namespace ontrain::webgpu
