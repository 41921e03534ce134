#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/memory.h"
#include "compiler/passes.h"

namespace ontrain {
namespace {

using Task = Program::Task;

// Hands out offsets by best fit, growing at its end. No gap spans two pages.
class OffsetAllocator {
 public:
  explicit OffsetAllocator(int64_t page_bytes) : page_bytes_(page_bytes) {}

  int64_t Allocate(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Erase(offset);
      if (size > bytes) Insert(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = TakeGapEndingAt(end_);
    if (const int64_t room = page_bytes_ - (offset % page_bytes_); bytes > room && room < page_bytes_) {
      Insert(offset, room);
      offset += room;
    }
    end_ = offset + bytes;
    return offset;
  }

  void Free(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (end % page_bytes_ != 0 && by_offset_.contains(end)) end += Erase(end);
    const int64_t begin = TakeGapEndingAt(offset);
    Insert(begin, end - begin);
  }

  [[nodiscard]] int64_t size() const { return end_; }

 private:
  // Where the gap began, or `end` if there is none.
  int64_t TakeGapEndingAt(int64_t end) {
    const auto after = by_offset_.lower_bound(end);
    if (after == by_offset_.begin() || end % page_bytes_ == 0) return end;
    const auto [offset, size] = *std::prev(after);
    return offset + size == end ? end - Erase(offset) : end;
  }

  void Insert(int64_t offset, int64_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  int64_t Erase(int64_t offset) {
    const int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  int64_t page_bytes_;
  // The gaps.
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

bool MayOverwrite(Op op, size_t input, size_t output) {
  switch (TraitsOf(op).in_place) {
    case PrimitiveTraits::kOverAny:
      return true;
    case PrimitiveTraits::kOverFirst:
      return input == 0 && output == 0;
    case PrimitiveTraits::kOverThird:
      return input == 2 && output == 0;
    case PrimitiveTraits::kApart:
    case PrimitiveTraits::kUpdates:
      break;
  }
  return false;
}

class MemoryPlanner {
 public:
  MemoryPlanner(Program& program, int64_t page_bytes)
      : program_(program), readers_(program.CountReaders()), held_(program.buffers.size()), allocator_(page_bytes) {}

  int64_t Run() {
    for (const Task& task : program_.tasks) {
      for (size_t output = 0; output < task.outputs.size(); ++output) Place(task, output);
      for (const View& input : task.inputs) {
        if (input.present() && --readers_[input.buffer] == 0) Release(input.buffer);
      }
      for (const View& output : task.outputs) {
        if (output.present() && readers_[output.buffer] == 0) Release(output.buffer);
      }
    }
    return allocator_.size();
  }

 private:
  [[nodiscard]] int64_t BytesOf(int buffer) const {
    const Program::Storage& storage = program_.buffers[buffer];
    return RoundUp(std::max<int64_t>(storage.elements * SizeOf(storage.type), 1), Buffer::kAlignment);
  }

  // A buffer whose last reader is this task, through one operand only, and which the output may replace; or -1.
  [[nodiscard]] int FindReusable(const Task& task, size_t output) const {
    for (size_t i = 0; i < task.inputs.size(); ++i) {
      const View& input = task.inputs[i];
      if (input.present() && MayOverwrite(task.op, i, output) && held_[input.buffer] && readers_[input.buffer] == 1 &&
          program_.Covers(input) && SizeOf(input.type) == SizeOf(task.outputs[output].type)) {
        return input.buffer;
      }
    }
    return -1;
  }

  void Place(const Task& task, size_t output) {
    const int buffer = task.outputs[output].buffer;
    if (buffer < 0 || !program_.buffers[buffer].in_arena()) return;
    const int reused = FindReusable(task, output);
    if (reused >= 0) held_[reused] = false;
    program_.buffers[buffer].place.position =
        reused >= 0 ? program_.buffers[reused].place.position : allocator_.Allocate(BytesOf(buffer));
    held_[buffer] = true;
  }

  void Release(int buffer) {
    if (held_[buffer]) allocator_.Free(program_.buffers[buffer].place.position, BytesOf(buffer));
    held_[buffer] = false;
  }

  Program& program_;
  // By buffer: the reads still to come, and whether it owns its place in the arena now.
  std::vector<int> readers_;
  std::vector<bool> held_;
  OffsetAllocator allocator_;
};

}  // namespace

int64_t PlanMemory(Program& program, int64_t page_bytes) { return MemoryPlanner(program, page_bytes).Run(); }

}  // namespace ontrain
