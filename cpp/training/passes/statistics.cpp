#include "training/passes/statistics.h"

#include <algorithm>
#include <cmath>

namespace ontrain::training {

std::vector<StatisticsOutput> AddStatisticsOutputs(std::span<const lowering::BatchStatistics> measured,
                                                   const TrainableModel& model, std::vector<Value>& outputs) {
  const bool biased = model.options().given && model.options().given->ort_batch_norm;
  auto& tensors = model.state().tensors;
  std::vector<StatisticsOutput> added;
  for (const lowering::BatchStatistics& layer : measured) {
    const auto add = [&](const std::string& name, Value value, double correction) {
      const auto running = tensors.find(name);
      if (running == tensors.end() || !running->second.statistic || running->second.value.size() != value.size())
        return;
      const auto share = static_cast<float>((1.0 - layer.momentum) * correction);
      added.push_back({&running->second, outputs.size(), layer.momentum, share});
      outputs.push_back(value);
    };
    const auto count = static_cast<double>(layer.count);
    add(layer.running_mean, layer.mean, 1);
    add(layer.running_variance, layer.variance, biased ? 1 : count / (count - 1));
  }
  return added;
}

void PendingStatistics::Collect(const cpu::Executable& executable, std::span<const StatisticsOutput> outputs) {
  const size_t earlier = measured_.size();
  for (const StatisticsOutput& output : outputs) {
    measured_.push_back({output, executable.Output(output.output)});
    const std::span<const float> values = measured_.back().values.values<float>();
    if (std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) continue;
    measured_.resize(earlier);
    return;
  }
}

void PendingStatistics::Commit() {
  for (const auto& [target, values] : measured_) {
    const float* measured = values.data<float>();
    for (float& running : target.running->value.values<float>()) {
      running = (running * target.momentum) + (*measured++ * target.share);
    }
    target.running->edited = true;
  }
  measured_.clear();
}

}  // namespace ontrain::training
