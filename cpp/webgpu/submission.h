#pragma once

#include <memory>
#include <vector>

#include "backend/job.h"
#include "webgpu/device.h"

namespace ontrain::webgpu {

// A job on the device, with what it takes to make an Outcome of the results.
class Submission final : public backend::Submission {
 public:
  struct Check {
    size_t command = 0;
    const Plan* plan = nullptr;
    const Instruction* instruction = nullptr;
  };
  struct Timing {
    backend::KernelTiming entry;
    // Its timed dispatches end here.
    size_t end = 0;
  };

  explicit Submission(backend::Job given) : job(std::move(given)) {}

  [[nodiscard]] bool IsDone() override { return results->IsDone(); }
  backend::Outcome Wait() override;

  // It holds the plans that the checks point into.
  backend::Job job;
  // By their numbers, less one.
  std::vector<Check> checks;
  // Allocated beforehand: once the job has run, running out of memory must not make it seem to have failed.
  std::vector<Tensor> downloads;
  std::vector<Timing> timings;
  // Whether it is several submits, of which the device may refuse a later one.
  bool is_cut = false;
  std::unique_ptr<Results> results;
};

}  // namespace ontrain::webgpu
