#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "training/losses/targets.h"
#include "training/passes/runner.h"
#include "training/trainable_model.h"

namespace ontrain::training {

// A batch with its losses: checked, compiled and ready to run.
class LossPass {
 public:
  enum class Kind : uint8_t {
    kTrain,
    kEval,
    kEvalWithAccuracy,
    // A training pass on placeholders, which cannot be run.
    kEstimate,
  };

  LossPass(const TrainableModel& model, Runner& runner, const Feeds& feeds, Kind kind, Names outputs = {});

  // What each loss's mean divides by.
  [[nodiscard]] std::vector<double> Counts() const;
  // Runs the forward half, with each loss divided by its total. Gives the loss.
  double Forward(std::span<const double> totals, int64_t number, std::vector<cpu::KernelTiming>* timings = nullptr);
  void Backward(GradientStore& gradients, std::vector<cpu::KernelTiming>* timings = nullptr);
  // Runs the forward half of a kEvalWithAccuracy.
  EvaluationSums Evaluate();

  // Between the halves.
  [[nodiscard]] std::vector<NamedTensor> Outputs() const;
  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const Feeds& inputs() const { return pass_.inputs; }

 private:
  void AddLosses(Draft& draft, ProgramNotes& notes, Kind kind, std::span<const Tensor* const> targets,
                 std::span<const int64_t> picked_rows) const;
  [[nodiscard]] double SumOf(size_t loss) const;

  const TrainableModel& model_;
  Runner& runner_;
  const std::vector<LossOptions>& losses_;
  Names outputs_;
  Pass pass_;
  // Its outputs are the losses' sums, `outputs_`, and the number of right predictions.
  Program program_;
  std::vector<Targets> targets_;
};

}  // namespace ontrain::training
