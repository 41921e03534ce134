#include <algorithm>
#include <map>
#include <utility>

#include "compiler/passes.h"

namespace ontrain {
namespace {

using Task = Program::Task;

// Whether the task that computes the stored value can write it over the target, whose old value no later task reads.
bool CanWriteInPlace(const Program& program, const Task& writer, const Task& store) {
  const View& target = store.outputs[0];
  const auto is_whole = [&](const View& view) { return program.Covers(view) && view.shape == target.shape; };
  const auto reads_in_step = [&](const View& input) { return input.buffer != target.buffer || is_whole(input); };
  const auto is_target = [&](const View& input) { return input.buffer == target.buffer; };
  if (writer.outputs[0].shape != target.shape || !is_whole(store.inputs[0]) || !is_whole(target)) return false;
  if (writer.op == Op::kScatter)
    return reads_in_step(writer.inputs[0]) && !is_target(writer.inputs[1]) && !is_target(writer.inputs[2]);
  return writer.op == Op::kElementwise && std::all_of(writer.inputs.begin(), writer.inputs.end(), reads_in_step);
}

}  // namespace

void HoistStores(Program& program) {
  const std::vector<int> writers = program.FindWriters();
  // By buffer: the position of the last task so far that reads it.
  std::vector<int> last_reads(program.buffers.size(), -1);
  // Tasks of one position keep their order.
  std::multimap<int, Task*> by_position;
  for (int index = 0; index < std::ssize(program.tasks); ++index) {
    Task& task = program.tasks[index];
    int position = index;
    if (task.op == Op::kStore && task.write == Write::kOverwrite && !task.backward &&
        writers[task.inputs[0].buffer] >= 0) {
      Program::Storage& value = program.buffers[task.inputs[0].buffer];
      const int writer = writers[task.inputs[0].buffer];
      position = std::max(writer, last_reads[task.outputs[0].buffer]);
      if (position == writer && value.in_arena() && CanWriteInPlace(program, program.tasks[writer], task)) {
        value.place = program.buffers[task.outputs[0].buffer].place;
        continue;
      }
    }
    by_position.emplace(position, &task);
    for (const View& input : task.inputs) {
      if (input.present()) last_reads[input.buffer] = index;
    }
  }
  std::vector<Task> tasks;
  tasks.reserve(program.tasks.size());
  for (const auto& [position, task] : by_position) tasks.push_back(std::move(*task));
  program.tasks = std::move(tasks);
}

}  // namespace ontrain
