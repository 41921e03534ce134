#include "kernels/indexing.h"

#include <span>

#include "backend/failures.h"
#include "cpu/geometry.h"
#include "cpu/kernel.h"
#include "kernels/copy.h"

namespace ontrain::cpu {
namespace {

// Indices come from data, so they are checked on every run, before anything is written.
std::span<const int64_t> CheckedIndices(const Frame& frame, const Instruction& instruction, const View& view,
                                        int64_t size, bool wraps = true) {
  const std::span<const int64_t> indices(frame.Data<int64_t>(view), static_cast<size_t>(view.size()));
  const int64_t least = wraps ? -size : 0;
  for (const int64_t& index : indices) {
    if (index < least || index >= size) backend::FailOnElement(instruction, &index - indices.data(), index);
  }
  return indices;
}

}  // namespace

template <>
Kernel Bind<Op::kGather>(const Instruction& instruction) {
  const int axis = instruction.As<Axis>().axis;
  const View& x = instruction.inputs[0];
  return {[&, table = SplitOf(x, axis, axis + 1)](const Frame& frame) {
    const std::span<const int64_t> indices = CheckedIndices(frame, instruction, instruction.inputs[1], table.length);
    kernels::Gather(x.type, table, indices, frame.Data<std::byte>(x), frame.Data<std::byte>(instruction.outputs[0]));
  }};
}

template <>
Kernel Bind<Op::kScatterAdd>(const Instruction& instruction) {
  const int axis = instruction.As<Axis>().axis;
  const View& y = instruction.outputs[0];
  return {[&, table = SplitOf(y, axis, axis + 1)](const Frame& frame) {
    const std::span<const int64_t> indices = CheckedIndices(frame, instruction, instruction.inputs[1], table.length);
    auto* target = frame.Data<std::byte>(y);
    if (!frame.Adds(instruction)) kernels::FillWithZeros(target, y.size() * SizeOf(y.type));
    kernels::Scatter(ScatterMode::kAdd, y.type, table, indices, frame.Data<std::byte>(instruction.inputs[0]), target);
  }};
}

template <>
Kernel Bind<Op::kScatter>(const Instruction& instruction) {
  const View& y = instruction.outputs[0];
  return {[&, table = SplitOf(y, 0, 1), copy = kernels::StridedCopy(y.type, {y.size()}, {1}, {1})](const Frame& frame) {
    const std::span<const int64_t> indices = CheckedIndices(frame, instruction, instruction.inputs[1], table.length);
    const auto* source = frame.Data<std::byte>(instruction.inputs[0]);
    auto* target = frame.Data<std::byte>(y);
    if (source != target) copy.Run(source, target, false);
    kernels::Scatter(instruction.As<ScatterMode>(), y.type, table, indices,
                     frame.Data<std::byte>(instruction.inputs[2]), target);
  }};
}

template <>
Kernel Bind<Op::kCheckIndices>(const Instruction& instruction) {
  return {[&](const Frame& frame) {
    const auto& range = instruction.As<IndexRange>();
    auto* result = frame.Data<int64_t>(instruction.outputs[0]);
    for (const int64_t index : CheckedIndices(frame, instruction, instruction.inputs[0], range.size, range.wraps)) {
      *result++ = index < 0 ? index + range.size : index;
    }
  }};
}

}  // namespace ontrain::cpu
