#include <algorithm>
#include <utility>

#include "compiler/passes.h"

namespace ontrain {
namespace {

// Where the elements of the store's source go, as a view with the shape in which they were computed.
std::optional<View> Destination(const Program& program, const Instruction& store, const Shape& computed) {
  View source = store.inputs[0];
  View target = store.outputs[0];
  Shape order = Iota(source.rank());
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return source.strides[a] > source.strides[b]; });
  for (View* view : {&source, &target}) {
    view->shape = Permute(view->shape, order);
    view->strides = Permute(view->strides, order);
  }
  return program.Covers(source) ? ReshapedView(target, computed) : std::nullopt;
}

bool CanAccumulate(Op op, const View& target) {
  const bool dense = IsContiguous(target.shape, target.strides);
  switch (TraitsOf(op).accumulation) {
    case PrimitiveTraits::kAddsDense:
      return dense;
    case PrimitiveTraits::kAddsMatrix:
      return target.rank() == 2 &&
             (dense || IsContiguous(Permute(target.shape, {1, 0}), Permute(target.strides, {1, 0})));
    case PrimitiveTraits::kSets:
      break;
  }
  return false;
}

// A GPU runs neighbouring stores in one dispatch, and the gradient of a bias or a norm costs little to keep until then.
void PutSmallStoresLast(Program& program) {
  constexpr int64_t kMostElements = 8192;
  std::vector<int> writes(program.buffers.size());
  for (const Program::Task& task : program.tasks) {
    if (task.write != Write::kOverwrite) ++writes[task.outputs[0].buffer];
  }
  std::vector<Program::Task> last;
  for (Program::Task& task : std::exchange(program.tasks, {})) {
    const bool waits = task.op == Op::kStore && writes[task.outputs[0].buffer] == 1 &&
                       program.buffers[task.inputs[0].buffer].elements <= kMostElements;
    (waits ? last : program.tasks).push_back(std::move(task));
  }
  for (Program::Task& task : last) program.tasks.push_back(std::move(task));
}

}  // namespace

void AccumulateDirectly(Program& program) {
  const std::vector<int> readers = program.CountReaders();
  const std::vector<int> writers = program.FindWriters();
  for (Program::Task& store : program.tasks) {
    if (store.op != Op::kStore || store.write == Write::kOverwrite) continue;
    const int source = store.inputs[0].buffer;
    if (writers[source] < 0 || readers[source] != 1) continue;
    // The store comes right after this task, so the writes to the accumulator keep their order.
    Program::Task& writer = program.tasks[writers[source]];
    if (!writer.backward || writer.outputs.size() != 1) continue;
    const std::optional<View> target = Destination(program, store, writer.outputs[0].shape);
    if (!target || !CanAccumulate(writer.op, *target)) continue;
    writer.outputs[0] = *target;
    writer.write = store.write;
    store.dropped = true;
  }
  program.Sweep();
  PutSmallStoresLast(program);
}

}  // namespace ontrain
