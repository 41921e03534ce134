#include "kernels/elementwise.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "base/random.h"
#include "kernels/simd.h"
#include "kernels/work.h"

namespace ontrain::kernels {
namespace {

constexpr int kUsualChunk = 512;
constexpr int kRegisterBytes = kThreadScratchBytes / Formula::kMaxSize;
// Leaves room to stagger the registers.
constexpr int kLongestChunk = (kRegisterBytes / sizeof(int64_t)) - 32;

}  // namespace

Elementwise::Elementwise(Formula formula, const Shape& shape, std::span<const Operand> inputs)
    : formula_(std::move(formula)), size_(static_cast<int>(ElementCount(shape))) {
  const Shape contiguous = ContiguousStrides(shape);
  for (const Operand& operand : inputs) {
    StridedCopy copy(operand.type, shape, operand.strides, contiguous);
    int period = size_;
    for (const StridedCopy::Dimension& axis : copy.dimensions()) {
      if (axis.source != 0 || period == 0) break;
      period /= axis.size;
    }
    inputs_.push_back({std::move(copy), std::max(period, 1)});
    types_.push_back(operand.type);
  }
  for (const Formula::Step& step : formula_.steps) {
    loops_.push_back(LoopOf(step, types_[step.operands[0]]));
    types_.push_back(step.type);
    cost_ += TraitsOf(step.function).cost;
  }
  ChooseChunk();
}

// A chunk of whole periods lets a broadcast input be laid out once, and one of whole rows lets a transposed input move
// in blocks.
void Elementwise::ChooseChunk() {
  int64_t unit = simd::kLanes;
  const auto prefer_multiple_of = [&](int64_t length, int64_t longest) {
    if (std::lcm(unit, length) <= longest) unit = std::lcm(unit, length);
  };
  for (const Input& input : inputs_) {
    if (input.copy.transposes()) {
      prefer_multiple_of(int64_t{simd::kLanes} * input.copy.dimensions().back().size, kLongestChunk);
    } else if (input.period < size_) {
      prefer_multiple_of(input.period, 4 * kUsualChunk);
    }
  }
  chunk_ = static_cast<int>(std::max(unit, kUsualChunk / unit * unit));
}

void Elementwise::Run(std::span<std::byte* const> tensors) const {
  ParallelRanges(size_, RoundUp(Grain(size_, (cost_ + 1) / 2), chunk_), [&](int64_t begin, int64_t end) {
    RunRange(tensors, static_cast<int>(begin), static_cast<int>(end));
  });
}

const std::byte* Elementwise::FindRun(size_t input, const std::byte* data, int begin, int end) const {
  const std::vector<StridedCopy::Dimension>& axes = inputs_[input].copy.dimensions();
  const StridedCopy::Dimension columns = axes.back();
  if (columns.source != 1) return nullptr;
  ptrdiff_t offset = begin;
  if (columns.size != size_) {
    offset = begin % columns.size;
    if (axes.size() > 2 || end - begin > columns.size - offset) return nullptr;
    offset += ptrdiff_t{begin / columns.size} * axes.front().source;
  }
  return data + (offset * SizeOf(types_[input]));
}

void Elementwise::RunRange(std::span<std::byte* const> tensors, int begin, int end) const {
  const size_t input_count = inputs_.size();
  const std::span<std::byte* const> outputs = tensors.subspan(input_count);
  const auto scratch = [memory = ThreadScratch(), pitch = RoundUp(chunk_ * sizeof(int64_t), 64) + 128](size_t index) {
    return memory + (index * static_cast<size_t>(pitch));
  };

  // A step writes straight to its output, unless that would overwrite an input that later steps may read.
  std::array<std::byte*, Formula::kMaxSize> direct = {};
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto inputs = tensors.first(input_count);
    const bool last = formula_.results[i] + 1 == static_cast<int>(types_.size());
    if (last || std::find(inputs.begin(), inputs.end(), outputs[i]) == inputs.end()) {
      direct[formula_.results[i]] = outputs[i];
    }
  }

  std::array<const std::byte*, Formula::kMaxSize> registers = {};
  for (int first = begin, count = 0; first < end; first += count) {
    count = std::min(chunk_, end - first);
    // Loops move whole vectors, so a chunk with a partial one stays in scratch memory.
    const bool whole = count % simd::kLanes == 0;
    const auto part = [&](std::byte* tensor, size_t index) {
      return tensor + (ptrdiff_t{first} * SizeOf(types_[index]));
    };

    for (size_t i = 0; i < input_count; ++i) {
      const Input& input = inputs_[i];
      if (first != begin && whole && chunk_ % input.period == 0) continue;
      registers[i] = whole ? FindRun(i, tensors[i], first, first + count) : nullptr;
      if (registers[i] != nullptr) continue;
      input.copy.Extract(tensors[i], scratch(i), first, first + count);
      registers[i] = scratch(i);
    }
    for (size_t index = input_count; index < types_.size(); ++index) {
      const Formula::Step& step = formula_.steps[index - input_count];
      StepCall call = {.step = &step, .operand_type = types_[step.operands[0]], .count = count};
      for (size_t i = 0; i < call.operands.size() && step.operands[i] >= 0; ++i) {
        call.operands[i] = registers[step.operands[i]];
      }
      call.result = whole && direct[index] != nullptr ? part(direct[index], index) : scratch(index);
      loops_[index - input_count](call);
      registers[index] = call.result;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const size_t index = formula_.results[i];
      if (registers[index] != scratch(index)) continue;
      CopyBytes(part(outputs[i], index), registers[index], static_cast<size_t>(count) * SizeOf(types_[index]));
    }
  }
}

// Each half of a 64-bit number decides one element.
void MaskStream::Draw(int64_t first, int count, uint8_t* mask) const {
  const auto threshold = static_cast<uint64_t>(ratio > 0 ? std::min(ratio, 1.0F) * 0x1p32F : 0);
  const uint64_t own_key = key;
  const uint8_t* end = mask + count;
  auto pair = static_cast<uint64_t>(first / 2);
  if (first % 2 != 0 && count > 0) *mask++ = (MixKey(own_key, pair++) >> 32U) >= threshold ? 1 : 0;
  // WebAssembly's 64-bit vector multiply is slower than two scalar ones.
#pragma clang loop vectorize(disable)
  for (; end - mask >= 2; mask += 2) {
    const uint64_t bits = MixKey(own_key, pair++);
    mask[0] = (bits & UINT32_MAX) >= threshold ? 1 : 0;
    mask[1] = (bits >> 32U) >= threshold ? 1 : 0;
  }
  if (mask < end) *mask = (MixKey(own_key, pair) & UINT32_MAX) >= threshold ? 1 : 0;
}

void RandomMask(uint64_t key, float ratio, uint8_t* mask, int64_t size) {
  ParallelItems(size, 2, [=](int begin, int end) { MaskStream{key, ratio}.Draw(begin, end - begin, mask + begin); });
}

void UniformNoise(uint64_t key, float* y, int64_t size) {
  ParallelItems(size, 4, [=](int begin, int end) {
#pragma clang loop vectorize(disable)
    for (int i = begin; i < end; ++i) y[i] = RandomUniform(key, i);
  });
}

}  // namespace ontrain::kernels
