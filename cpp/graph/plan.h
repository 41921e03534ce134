#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"
#include "graph/primitives.h"

// A compiled graph. It names memory by buffer and offset, and holds no kernel: any backend can run it.
namespace ontrain {

// Elements of one buffer. The offset and the strides count elements.
struct View {
  int buffer = -1;
  DataType type = DataType::kFloat32;
  int64_t offset = 0;
  Shape shape;
  Shape strides;

  // False for an optional operand that is left out.
  [[nodiscard]] bool present() const { return buffer >= 0; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] int64_t size() const { return Product(shape, 0, rank()); }
};

// How an instruction treats what its first output holds.
enum class Write : uint8_t {
  kOverwrite,
  // The run's first write to an accumulator: adds, unless the run resets its accumulators.
  kAddUnlessReset,
  kAdd,
};

// One primitive, with as many inputs and outputs as primitives.h lists for it.
struct Instruction {
  Op op = Op::kElementwise;
  Attributes attributes;
  std::vector<View> inputs;
  std::vector<View> outputs;
  Write write = Write::kOverwrite;
  // Index into Plan::origins.
  int origin = 0;

  template <typename T>
  [[nodiscard]] const T& As() const {
    return std::get<T>(attributes);
  }
};

struct BufferPlace {
  enum class Space : uint8_t { kArena, kSlot, kConstant };

  Space space = Space::kArena;
  // A byte offset into the arena, a slot, or an index into Plan::constants.
  int64_t position = 0;
};

struct Plan {
  std::vector<Instruction> instructions;
  // Where the backward half begins: the number of instructions, if there is none.
  size_t backward_begin = 0;
  std::vector<BufferPlace> buffers;
  std::vector<Tensor> constants;
  int64_t arena_bytes = 0;
  // Contiguous, and valid from the end of the half that computes them until the arena is next used.
  std::vector<View> outputs;
  // The accumulator slots that a run writes. No gradient reaches the others.
  std::vector<int> accumulated_slots;
  // Where instructions came from, such as `Conv node "/stem/Conv"`, for errors and profiles.
  std::vector<std::string> origins;
};

}  // namespace ontrain
