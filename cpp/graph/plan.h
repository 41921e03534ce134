#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"
#include "graph/primitives.h"

// A compiled graph. It names memory by buffer and offset, and holds no kernel: any back end can run it.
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
  // Whether it adds to its first output, on a run that resets its accumulators or not.
  [[nodiscard]] bool Adds(bool resets) const {
    return write == Write::kAdd || (write == Write::kAddUnlessReset && !resets);
  }
  // All its outputs are absent or empty, so it need not run.
  [[nodiscard]] bool has_no_results() const;
};

// Such as "Elementwise Add+Clamp [64, 500]".
std::string Describe(const Instruction& instruction);

struct BufferPlace {
  enum class Space : uint8_t { kArena, kSlot, kConstant };

  Space space = Space::kArena;
  // A byte offset into the arena, a slot, or an index into Plan::constants.
  int64_t position = 0;
};

// A tensor that each run of a plan is given.
struct Slot {
  enum class Role : uint8_t {
    // An input of the model.
    kFeed,
    // Anything else that the host supplies for one run, such as targets or the learning rate.
    kArgument,
    // The rest stay in the back end's memory from run to run, and are named after a tensor of the model.
    kWeight,
    kGradient,
    // In place of a table's kGradient: the gradients of the rows that were looked up, and which rows those are.
    kGradientRows,
    kRowIndices,
    kMoment,
    // The weights' moving average, and what the proximal term pulls them towards.
    kAverage,
    kAnchor,
    // A running average of BatchNorm as the step will leave it, if the step succeeds.
    kStagedStatistic,
  };

  Role role = Role::kArgument;
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape;
  // Which of a parameter's moments.
  size_t moment = 0;
  // Set by Compile. A half that does not use the slot can run without it.
  bool in_forward = false;
  bool in_backward = false;
};

// What a plan takes and gives, so that nothing is bound by position.
struct Signature {
  // Of the first output of this name. Fails if there is none.
  [[nodiscard]] size_t OutputIndex(std::string_view name) const;

  // By BufferPlace::position.
  std::vector<Slot> slots;
  // The names of Plan::outputs.
  std::vector<std::string> outputs;
};

// What a back end asks of the plans that it is given.
struct PlanLimits {
  // The fused primitives that it lacks.
  std::vector<Op> decomposed{};
  // Its arena is in pages of this size, and a buffer that fits in one must not lie across two.
  int64_t page_bytes = INT64_MAX;
  // The most inputs and outputs of a formula, together. At least four.
  int formula_operands = Formula::kMaxSize;
};

struct Plan {
  Signature signature;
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

// Roughly the bytes that a plan and its kernels hold.
int64_t FootprintOf(const Plan& plan);

}  // namespace ontrain
