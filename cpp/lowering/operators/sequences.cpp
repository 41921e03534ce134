#include <algorithm>
#include <memory>

#include "lowering/operators/common.h"
#include "lowering/scope.h"

// A sequence exists only while lowering, as a list of values.
namespace ontrain::lowering {
namespace {

void ReturnSequence(Call& call, std::vector<Value> items) {
  // Each edit copies the list, so a loop of edits must count against the limit by more than its nodes.
  constexpr int64_t kItemsPerNode = 256;
  call.scope().job().Spend(std::ssize(items) / kItemsPerNode);
  call.Set(0, Operand{.tensor = {}, .sequence = std::make_shared<const std::vector<Value>>(std::move(items))});
}

// A position from 0 to `last` in the first input. It is `last` if the input that gives it is left out.
ptrdiff_t Position(const Call& call, size_t input, int64_t last) {
  const int64_t length = std::ssize(call.Sequence(0));
  const int64_t given = call.Has(input) ? call.ReadInt(input) : last;
  const int64_t position = given < 0 ? given + length : given;
  Check(position >= 0 && position <= last, "Position ", given, " is outside a sequence of ", length, " tensors.");
  return static_cast<ptrdiff_t>(position);
}

void LowerSequenceAt(Call& call) {
  const std::vector<Value>& items = call.Sequence(0);
  call.Return(items[Position(call, 1, std::ssize(items) - 1)]);
}

void LowerSequenceInsert(Call& call) {
  std::vector<Value> items = call.Sequence(0);
  items.insert(items.begin() + Position(call, 2, std::ssize(items)), call.Input(1));
  ReturnSequence(call, std::move(items));
}

void LowerSequenceErase(Call& call) {
  std::vector<Value> items = call.Sequence(0);
  items.erase(items.begin() + Position(call, 1, std::ssize(items) - 1));
  ReturnSequence(call, std::move(items));
}

void LowerSplitToSequence(Call& call) {
  const Value x = call.Input(0);
  const int64_t axis = call.Int("axis", 0);
  const int64_t length = x.dim(axis);
  const bool listed = call.Has(1) && call.Input(1).rank() > 0;
  Shape sizes = call.Has(1) ? call.ReadInts(1) : Shape{1};
  if (!listed) {
    const int64_t size = std::min(sizes[0], std::max<int64_t>(length, 1));
    Check(size > 0, "The size of the parts must be positive.");
    call.scope().job().Spend(length / size);
    sizes.assign(static_cast<size_t>(length / size), size);
    if (length % size != 0) sizes.push_back(length % size);
  }
  std::vector<Value> items;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    const Value part = Slice(x, axis, size == 0 ? 0 : start, size);
    items.push_back(call.Has(1) || call.Flag("keepdims", true) ? part : Squeeze(part, axis));
    start += size;
  }
  Check(start == length, "The sizes do not add up to ", length, ".");
  ReturnSequence(call, std::move(items));
}

void LowerConcatFromSequence(Call& call) {
  const std::vector<Value>& items = call.Sequence(0);
  Check(!items.empty(), "The sequence is empty.");
  call.scope().job().Spend(std::ssize(items));
  call.Return(call.Flag("new_axis") ? Stack(items, call.Int("axis")) : Concat(items, call.Int("axis")));
}

constexpr Operator kRows[] = {
    {"ConcatFromSequence", 11, "g", "axis new_axis", LowerConcatFromSequence},
    {"SequenceAt", 11, "gc", "", LowerSequenceAt},
    {"SequenceConstruct", 11, "g*", "", [](Call& call) { ReturnSequence(call, call.Inputs()); }},
    {"SequenceEmpty", 11, "", "dtype=type", [](Call& call) { ReturnSequence(call, {}); }},
    {"SequenceErase", 11, "gc", "", LowerSequenceErase},
    {"SequenceInsert", 11, "ggc", "", LowerSequenceInsert},
    {"SequenceLength", 11, "s", "", [](Call& call) { call.Return(call.graph().Int(std::ssize(call.Sequence(0)))); }},
    {"SplitToSequence", 11, "gc", "axis keepdims", LowerSplitToSequence},
};

}  // namespace

Family SequenceOperators() { return kRows; }

}  // namespace ontrain::lowering
