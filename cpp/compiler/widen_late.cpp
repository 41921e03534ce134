#include <utility>

#include "compiler/passes.h"

namespace ontrain {
namespace {

using Task = Program::Task;

// As primitives.h has it.
bool ReadsHalves(const Task& task, const View& input) {
  if (task.op == Op::kGather) return true;
  return task.op == Op::kMatMul && &input == &task.inputs[1] && input.rank() == 2 && task.write == Write::kOverwrite &&
         input.shape[1] > 1 && (input.strides[0] == 1 || input.strides[1] == 1);
}

}  // namespace

void WidenLate(Program& program) {
  const std::vector<int> writers = program.FindWriters();
  std::vector<bool> widened(program.buffers.size());
  std::vector<Task> tasks;
  // Null unless the view is of widened halves.
  const auto widening_of = [&](const View& view) {
    const Task* writer = view.present() && writers[view.buffer] >= 0 ? &program.tasks[writers[view.buffer]] : nullptr;
    return writer != nullptr && writer->op == Op::kWiden ? writer : nullptr;
  };
  const auto widen = [&](const Task& widening, bool backward) {
    if (widened[widening.outputs[0].buffer]) return;
    widened[widening.outputs[0].buffer] = true;
    tasks.emplace_back(widening).backward = backward;
  };
  for (const View& output : program.outputs) {
    if (const Task* widening = widening_of(output)) widen(*widening, false);
  }
  for (Task task : program.tasks) {
    if (task.op == Op::kWiden) continue;
    for (View& input : task.inputs) {
      const Task* widening = widening_of(input);
      if (widening == nullptr) continue;
      if (ReadsHalves(task, input)) {
        input.buffer = widening->inputs[0].buffer;
        input.type = widening->inputs[0].type;
      } else {
        widen(*widening, task.backward);
      }
    }
    tasks.push_back(std::move(task));
  }
  program.tasks = std::move(tasks);
}

}  // namespace ontrain
