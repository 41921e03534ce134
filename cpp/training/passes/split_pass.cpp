#include "training/passes/split_pass.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ontrain::training {

Program SplitPass::Prepare(Pass& pass, const Request& request) {
  pass.purpose = "split";
  for (const std::string& name : request.seeded) pass.purpose.append(1, '\0').append(name);
  for (const std::string& name : request.inputs) pass.purpose.append(1, '\1').append(name);
  return runner_.Prepare(pass, [&](Draft& draft, ProgramNotes&) {
    draft.goals.outputs = draft.values;
    for (size_t i = 0; i < pass.wanted.size(); ++i) {
      const Value output = draft.values[i];
      if (!output.is_float() || !Contains(request.seeded, pass.wanted[i])) continue;
      draft.goals.seeds.push_back({output, draft.Extra(DataType::kFloat32, output.shape())});
    }
    for (const std::string& name : request.inputs) {
      if (draft.bindings.contains(name)) draft.goals.gradients_of.push_back(draft.bindings.at(name));
    }
  });
}

std::vector<NamedTensor> SplitPass::Forward(const Feeds& feeds) {
  TrainingState& state = model_.state();
  Pass pass{model_.InputsIn(feeds, true), true, model_.DefaultOutputs(true, false), ""};
  // The second half reads them, by when the caller may have changed its own.
  for (NamedTensor& input : pass.inputs) input.tensor = input.tensor.Clone();
  pass.number = state.run.passes;
  Program program = Prepare(pass, last_request_.value_or(Request{{pass.wanted[0]}, {}}));
  runner_.RunForward(program, pass);
  std::vector<NamedTensor> outputs = OutputsOf(program, pass.wanted);
  PendingStatistics statistics;
  statistics.Collect(*program.executable, program.notes->statistics);
  statistics.Commit();
  ++state.run.passes;
  const bool doubled = pending_ && pending_->version == state.version;
  pending_ = {std::move(pass), std::move(program), runner_.runs(), state.version, doubled};
  return outputs;
}

SplitPass::Request SplitPass::Check(const Pending& pending, const Feeds& output_gradients, const Names& inputs) const {
  const Names& outputs = pending.pass.wanted;
  if (output_gradients.empty())
    Fail(ErrorCode::kInvalidArgument, "backward needs the gradient of one of ", Quoted(outputs), ".");
  for (const auto& [name, gradient] : output_gradients) {
    const auto position = static_cast<size_t>(std::find(outputs.begin(), outputs.end(), name) - outputs.begin());
    if (position == outputs.size()) {
      Fail(ErrorCode::kInvalidArgument, "The model has no output \"", name, "\". Its outputs are ", Quoted(outputs),
           ".");
    }
    const View& output = pending.program.executable->plan().outputs[position];
    if (output.type != DataType::kFloat32 || gradient.type() != output.type || !gradient.has_data() ||
        gradient.shape() != output.shape) {
      Fail(ErrorCode::kInvalidArgument, "The output \"", name, "\" is ", NameOf(output.type), " ", output.shape,
           ", but its gradient is ", NameOf(gradient.type()), " ", gradient.shape(),
           ". Both must be float32, of one shape.");
    }
  }
  for (const std::string& name : inputs) {
    const Tensor* input = FindTensor(pending.pass.inputs, name);
    if (input != nullptr && input->type() == DataType::kFloat32) continue;
    Fail(ErrorCode::kInvalidArgument, "\"", name, "\" has no gradient: it is not a float input of the forward pass.");
  }
  Request request{outputs, inputs};
  std::erase_if(request.seeded, [&](const auto& name) { return FindTensor(output_gradients, name) == nullptr; });
  return request;
}

std::vector<NamedTensor> SplitPass::Backward(const Feeds& output_gradients, const Names& inputs,
                                             GradientStore& gradients) {
  if (!pending_) Fail(ErrorCode::kInvalidArgument, "backward needs a forward pass before it, and consumes that pass.");
  if (pending_->doubled || pending_->version != model_.state().version) {
    const bool doubled = std::exchange(pending_, std::nullopt)->doubled;
    Fail(ErrorCode::kInvalidArgument,
         doubled ? "forward was called twice without backward, so these gradients could be of either pass. Put both "
                   "in one batch, or use predict where no gradient is wanted."
                 : "The weights have changed since the forward pass.",
         " Call forward again.");
  }
  const Request& request = last_request_.emplace(Check(*pending_, output_gradients, inputs));
  Pass& pass = pending_->pass;
  const Program program = Prepare(pass, request);
  pass.extras.clear();
  for (const std::string& name : request.seeded) pass.extras.push_back(*FindTensor(output_gradients, name));
  if (program.executable != pending_->program.executable || runner_.runs() != pending_->runs) {
    runner_.RunForward(program, pass);
  }

  const int64_t earlier_passes = gradients.passes();
  try {
    runner_.RunBackward(program, pass, gradients);
    std::vector<NamedTensor> results =
        OutputsOf(program, inputs, program.executable->plan().outputs.size() - inputs.size());
    pending_.reset();
    return results;
  } catch (...) {
    gradients.TakeBack(earlier_passes);
    throw;
  }
}

}  // namespace ontrain::training
