#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "webgpu/heap.h"

// What lies in the heap.
namespace ontrain::webgpu {

struct GpuTensor final : backend::DeviceTensor {
  GpuTensor(Heap& heap, DataType type, const Shape& shape)
      : DeviceTensor(type, shape), block(heap.Allocate(ByteCount(type, shape), "a tensor")) {}

  std::shared_ptr<Block> block;
};

struct GpuArena final : backend::Arena {
  std::vector<std::shared_ptr<Block>> pages;
  // For OperandsToGather.
  std::shared_ptr<Block> spare;
};

inline const Block& BlockOf(const backend::DeviceTensor& tensor) {
  return *static_cast<const GpuTensor&>(tensor).block;
}

// Uploads plans' constants. The plans for different shapes share the large ones, such as quantized weights.
class Constants {
 public:
  std::vector<std::shared_ptr<Block>> Upload(Heap& heap, const std::vector<Tensor>& tensors) {
    std::erase_if(by_data_, [](const auto& entry) { return entry.second.expired(); });
    std::vector<std::shared_ptr<Block>> blocks;
    for (const Tensor& tensor : tensors) {
      std::weak_ptr<Block>& known = by_data_[tensor.bytes().data()];
      if (blocks.emplace_back(known.lock())) continue;
      known = blocks.back() = heap.Allocate(std::ssize(tensor.bytes()), "a constant");
      heap.device().Write(blocks.back()->page(), blocks.back()->offset(), tensor.bytes());
    }
    return blocks;
  }

 private:
  // A plan that holds a block also holds its tensor, so the address cannot have passed to another.
  std::map<const std::byte*, std::weak_ptr<Block>> by_data_;
};

}  // namespace ontrain::webgpu
