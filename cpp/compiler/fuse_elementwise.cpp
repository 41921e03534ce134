#include <algorithm>
#include <utility>

#include "compiler/passes.h"

namespace ontrain {
namespace {

using Task = Program::Task;

bool SameElements(const View& a, const View& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.strides == b.strides;
}

// Neighbouring single-step tasks of one shape, on their way to becoming one formula.
class Chain {
 public:
  Chain(const Program& program, int most_operands)
      : program_(program), most_operands_(most_operands), readers_(program.CountReaders()) {}

  // Whether the task can be the next step.
  [[nodiscard]] bool Accepts(const Task& task) const {
    if (task.op != Op::kElementwise) return false;
    if (links_.empty()) return true;
    const Task& first = *links_[0];
    if (task.backward != first.backward || task.outputs[0].shape != first.outputs[0].shape) return false;
    // The task is a step and perhaps a result, as is every step that something after the chain still reads.
    const auto is_result = [&](const Task* link) { return readers_[link->outputs[0].buffer] > 0; };
    const auto results = static_cast<size_t>(std::count_if(links_.begin(), links_.end(), is_result));
    if (inputs_.size() + links_.size() + results + task.inputs.size() + 2 > Formula::kMaxSize) return false;
    auto operands = static_cast<int>(inputs_.size() + results + 1);
    for (const View& input : task.inputs) {
      if (StepWriting(input) >= 0) {
        operands -= readers_[input.buffer] == 1 ? 1 : 0;
      } else if (InputReading(input) == std::ssize(inputs_)) {
        ++operands;
      }
    }
    if (operands > most_operands_) return false;
    // A step sees only the element of an earlier one that is at its own position.
    return std::all_of(task.inputs.begin(), task.inputs.end(),
                       [&](const View& input) { return StepWriting(input) < 0 || program_.Covers(input); });
  }

  void Append(const Task& task) {
    for (const View& input : task.inputs) {
      if (StepWriting(input) >= 0) {
        --readers_[input.buffer];
      } else if (InputReading(input) == std::ssize(inputs_)) {
        inputs_.push_back(input);
      }
    }
    links_.push_back(&task);
  }

  // Adds the fused task, if there is one, and starts afresh.
  void FlushInto(std::vector<Task>& tasks) {
    if (links_.empty()) return;
    const int first_step = static_cast<int>(inputs_.size());
    Formula formula;
    std::vector<View> outputs;
    for (const Task* link : links_) {
      if (readers_[link->outputs[0].buffer] > 0) {
        formula.results.push_back(first_step + static_cast<int>(formula.steps.size()));
        outputs.push_back(link->outputs[0]);
      }
      Formula::Step& step = formula.steps.emplace_back(link->As<Formula>().steps[0]);
      for (size_t i = 0; i < link->inputs.size(); ++i) {
        const int source = StepWriting(link->inputs[i]);
        step.operands[i] = source >= 0 ? first_step + source : InputReading(link->inputs[i]);
      }
    }
    const Task& last = *links_.back();
    tasks.push_back({{Op::kElementwise, std::move(formula), std::exchange(inputs_, {}), std::move(outputs),
                      Write::kOverwrite, last.origin},
                     last.backward});
    links_.clear();
  }

 private:
  // -1 for none.
  [[nodiscard]] int StepWriting(const View& view) const {
    const auto link = std::find_if(links_.begin(), links_.end(),
                                   [&](const Task* task) { return task->outputs[0].buffer == view.buffer; });
    return link == links_.end() ? -1 : static_cast<int>(link - links_.begin());
  }

  // The number of inputs for none.
  [[nodiscard]] int InputReading(const View& view) const {
    return static_cast<int>(
        std::find_if(inputs_.begin(), inputs_.end(), [&](const View& input) { return SameElements(input, view); }) -
        inputs_.begin());
  }

  const Program& program_;
  int most_operands_;
  // By buffer: its readers outside the chain that writes it.
  std::vector<int> readers_;
  std::vector<const Task*> links_;
  std::vector<View> inputs_;
};

}  // namespace

void FuseElementwise(Program& program, int most_operands) {
  std::vector<Task> tasks;
  Chain chain(program, most_operands);
  for (Task& task : program.tasks) {
    if (!chain.Accepts(task)) chain.FlushInto(tasks);
    if (task.op == Op::kElementwise) {
      chain.Append(task);
    } else {
      tasks.push_back(std::move(task));
    }
  }
  chain.FlushInto(tasks);
  program.tasks = std::move(tasks);
}

}  // namespace ontrain
