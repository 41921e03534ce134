#include <algorithm>
#include <utility>

#include "compiler/passes.h"
#include "graph/cost.h"

namespace ontrain {
namespace {

using Task = Program::Task;

// Computing an element from this many terms costs little beside the layer's products.
constexpr double kCheapTerms = 128;
// The most tasks in a row that run again. It ends the chain of a residual stream, which would else be rebuilt whole.
constexpr int kLongestChain = 16;

bool IsWorthRedoing(const Task& task, bool follows_norm) {
  const PrimitiveTraits::Recomputation rule = TraitsOf(task.op).recomputation;
  if (rule != PrimitiveTraits::kIfCheap) return rule == PrimitiveTraits::kRedone;
  // A layer that widens its input is kept in the narrow form. So are those that open a transformer's block, which
  // widen it between them: to queries, keys and values.
  return TermsPerOutput(task) <= kCheapTerms || task.outputs[0].size() >= 2 * task.inputs[0].size() || follows_norm;
}

// By buffer: whether the backward half computes it again.
std::vector<bool> ChooseDiscarded(const Program& program, bool activations) {
  std::vector<bool> constant(program.buffers.size());
  for (size_t buffer = 0; buffer < constant.size(); ++buffer) {
    const Program::Storage& storage = program.buffers[buffer];
    constant[buffer] = storage.place.space == BufferPlace::Space::kConstant || IsHalf(storage.type);
  }
  const std::vector<int> readers = program.CountReaders();
  std::vector<int> chains(program.buffers.size());
  std::vector<bool> discarded(program.buffers.size());
  std::vector<bool> normalized(program.buffers.size());
  for (const Task& task : program.tasks) {
    if (task.backward || !program.buffers[task.outputs[0].buffer].in_arena()) continue;
    bool from_constants = true;
    bool follows_norm = false;
    // Its result then takes no more memory than that operand would, as a residual sum's does.
    bool stands_for_operand = false;
    int chain = 1;
    for (const View& input : task.inputs) {
      if (!input.present()) continue;
      from_constants = from_constants && constant[input.buffer];
      follows_norm = follows_norm || normalized[input.buffer];
      const Program::Storage& storage = program.buffers[input.buffer];
      if (task.op == Op::kElementwise && storage.in_arena() && !discarded[input.buffer] && readers[input.buffer] == 1 &&
          storage.type == task.outputs[0].type && storage.elements >= task.outputs[0].size()) {
        stands_for_operand = true;
      }
      chain = std::max(chain, chains[input.buffer] + 1);
    }
    const bool is_redone = !stands_for_operand && chain <= kLongestChain && IsWorthRedoing(task, follows_norm);
    const bool discard = from_constants || (activations && is_redone);
    for (const View& output : task.outputs) {
      if (!output.present()) continue;
      constant[output.buffer] = from_constants;
      normalized[output.buffer] = task.op == Op::kLayerNorm;
      discarded[output.buffer] = discard;
      chains[output.buffer] = discard && !from_constants ? chain : 0;
    }
  }
  for (const View& output : program.outputs) discarded[output.buffer] = false;
  return discarded;
}

class Recomputer {
 public:
  Recomputer(Program& program, bool activations)
      : program_(program),
        writers_(program.FindWriters()),
        discarded_(ChooseDiscarded(program, activations)),
        copies_(program.buffers.size(), -1) {}

  void Run() {
    for (Task& task : program_.tasks) {
      if (task.backward) {
        EmitWithSources(task);
      } else {
        tasks_.push_back(task);
      }
    }
    program_.tasks = std::move(tasks_);
    program_.Sweep();
  }

 private:
  [[nodiscard]] bool IsMissing(const View& view) const {
    return view.present() && discarded_[view.buffer] && copies_[view.buffer] < 0;
  }

  // Emits the task after copies of the forward tasks that it needs, each copied only once.
  void EmitWithSources(const Task& task) {
    for (std::vector<const Task*> pending = {&task}; !pending.empty();) {
      const Task& next = *pending.back();
      const auto missing =
          std::find_if(next.inputs.begin(), next.inputs.end(), [&](const View& input) { return IsMissing(input); });
      if (missing != next.inputs.end()) {
        pending.push_back(&program_.tasks[writers_[missing->buffer]]);
      } else {
        Emit(next);
        pending.pop_back();
      }
    }
  }

  void Emit(Task task) {
    for (View& input : task.inputs) {
      if (input.present() && discarded_[input.buffer]) input.buffer = copies_[input.buffer];
    }
    if (!std::exchange(task.backward, true)) {
      for (View& output : task.outputs) {
        if (!output.present()) continue;
        output.buffer = copies_[output.buffer] = program_.AddBuffer(program_.buffers[output.buffer]);
      }
    }
    tasks_.push_back(std::move(task));
  }

  Program& program_;
  // By buffer, as they were before this pass.
  std::vector<int> writers_;
  std::vector<bool> discarded_;
  std::vector<int> copies_;
  std::vector<Task> tasks_;
};

}  // namespace

void Recompute(Program& program, bool activations) {
  if (!program.tasks.empty() && program.tasks.back().backward) Recomputer(program, activations).Run();
}

}  // namespace ontrain
