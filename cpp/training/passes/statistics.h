#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cpu/executable.h"
#include "lowering/lower.h"
#include "training/trainable_model.h"

// BatchNorm's running statistics. A pass only measures: they change once all of its step has succeeded.
namespace ontrain::training {

// running = running * momentum + measured * share.
struct StatisticsOutput {
  StateTensor* running = nullptr;
  size_t output = 0;
  float momentum = 0;
  float share = 0;
};

// Appends the measured values to a plan's `outputs`, for the running tensors that the state has.
std::vector<StatisticsOutput> AddStatisticsOutputs(std::span<const lowering::BatchStatistics> measured,
                                                   const TrainableModel& model, std::vector<Value>& outputs);

class PendingStatistics {
 public:
  // After a forward half. A pass that measured anything non-finite is left out.
  void Collect(const cpu::Executable& executable, std::span<const StatisticsOutput> outputs);
  // Allocates nothing.
  void Commit();

 private:
  struct Measured {
    StatisticsOutput target;
    Tensor values;
  };

  std::vector<Measured> measured_;
};

}  // namespace ontrain::training
