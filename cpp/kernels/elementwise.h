#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"
#include "graph/primitives.h"
#include "kernels/copy.h"
#include "kernels/functions.h"

namespace ontrain::kernels {

// Runs a formula a step at a time over chunks that stay in the first-level cache, so that a chain of steps costs one
// pass over memory.
class Elementwise {
 public:
  struct Operand {
    DataType type = DataType::kFloat32;
    Shape strides;
  };

  Elementwise(Formula formula, const Shape& shape, std::span<const Operand> inputs);

  // `tensors` are the inputs, then the contiguous outputs. An output may be a contiguous input of its element size.
  void Run(std::span<std::byte* const> tensors) const;

 private:
  struct Input {
    StridedCopy copy;
    // The input repeats itself after this many elements.
    int period = 0;
  };

  void ChooseChunk();
  // Where elements [begin, end) of an input lie in a row, or null if they do not.
  [[nodiscard]] const std::byte* FindRun(size_t input, const std::byte* data, int begin, int end) const;
  void RunRange(std::span<std::byte* const> tensors, int begin, int end) const;

  Formula formula_;
  int size_ = 0;
  int chunk_ = 0;
  int cost_ = 0;
  std::vector<Input> inputs_;
  // By register.
  std::vector<DataType> types_;
  // By step.
  std::vector<StepLoop> loops_;
};

// The elements of a RandomMask.
struct MaskStream {
  // Sets `count` bytes, from the element at `first` on, on the calling thread.
  void Draw(int64_t first, int count, uint8_t* mask) const;

  uint64_t key = 0;
  float ratio = 0;
};

// Sets each byte to 0 with probability `ratio`, and otherwise to 1.
void RandomMask(uint64_t key, float ratio, uint8_t* mask, int64_t size);
// y[i] = RandomUniform(key, i).
void UniformNoise(uint64_t key, float* y, int64_t size);

}  // namespace ontrain::kernels
