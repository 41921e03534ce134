#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "graph/plan.h"

// What it takes to run plans on a device. Nothing above this interface sees the device's memory, or waits for it.
namespace ontrain::backend {

class Job;

// The base of what a back end hands out and never copies.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};

// A dense tensor in a back end's memory. Only that back end knows where its bytes are.
class DeviceTensor : public Resource {
 public:
  DeviceTensor(DataType type, Shape shape) : type_(type), shape_(std::move(shape)) {}

  [[nodiscard]] DataType type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

 private:
  DataType type_;
  Shape shape_;
};

using Handle = std::shared_ptr<DeviceTensor>;

// The memory of a run's intermediate values. It starts empty, and grows to suit the runs that use it.
class Arena : public Resource {};

// A plan that is ready to run on one back end.
class PreparedPlan : public Resource {
 public:
  [[nodiscard]] virtual const Plan& plan() const = 0;
  // The arena that a run needs.
  [[nodiscard]] virtual int64_t arena_bytes() const = 0;
  // Roughly what this object holds, for a cache to count.
  [[nodiscard]] virtual int64_t footprint_bytes() const = 0;
};

struct RunOptions {
  enum class Part : uint8_t { kWhole, kForward, kBackward };

  // kBackward needs the arena as kForward of the same plan left it.
  Part part = Part::kWhole;
  // The run overwrites the accumulators in Plan::accumulated_slots, rather than adding to them.
  bool reset_accumulators = false;
};

struct KernelTiming {
  std::string kernel;
  std::string origin;
  bool backward = false;
  double seconds = 0;
  double flops = 0;
};

// How a job ended.
struct Outcome {
  void ThrowIfFailed() const {
    if (failure) std::rethrow_exception(failure);
  }
  // Throws the failure, if there was one. `ticket` is what Job::Download or Job::DownloadOutput gave.
  Tensor Take(size_t ticket) {
    ThrowIfFailed();
    return std::move(downloads[ticket]);
  }

  // In the order of the job's commands.
  std::vector<Tensor> downloads;
  std::vector<KernelTiming> timings;
  // Null on success. Otherwise the command after the completed ones failed, perhaps halfway, and nothing after the
  // instruction that failed has written anything. That is what guards a step's update.
  std::exception_ptr failure;
  size_t completed_commands = 0;
};

// A job that a back end has taken.
class Submission : public Resource {
 public:
  // Never blocks.
  [[nodiscard]] virtual bool IsDone() = 0;
  // Once only. It blocks unless IsDone, which a browser cannot do.
  virtual Outcome Wait() = 0;
};

// Uploads and jobs take effect in the order of these calls, none of which waits for the device.
class Backend : public Resource {
 public:
  // As the TypeScript API spells it. Sessions on back ends of one name can share a state.
  [[nodiscard]] virtual std::string_view name() const = 0;

  // Uninitialised. Fails with kOutOfMemory.
  virtual Handle Allocate(DataType type, const Shape& shape) = 0;
  // Overwrites the whole tensor. The bytes are not needed after the call.
  virtual void Upload(std::span<const std::byte> bytes, DeviceTensor& target) = 0;
  // Allocates and uploads. A back end that computes in the host's memory may keep the tensor itself instead.
  virtual Handle Adopt(const Tensor& tensor) = 0;
  // The halves as float32. It goes by way of the host, so a back end that a browser cannot wait for overrides it.
  virtual Handle Widened(Handle halves);
  virtual std::shared_ptr<Arena> NewArena() = 0;
  // The most bytes that `arena`, which may be null, could grow to, once so many more are allocated.
  [[nodiscard]] virtual int64_t RoomFor(const Arena* /*arena*/, int64_t /*other_bytes*/) const { return INT64_MAX; }

  [[nodiscard]] virtual bool runs_custom_operators() const { return true; }
  [[nodiscard]] virtual PlanLimits plan_limits() const { return {}; }
  virtual std::shared_ptr<PreparedPlan> Prepare(Plan plan) = 0;
  // If this throws, nothing of the job has run.
  virtual std::unique_ptr<Submission> Submit(Job job) = 0;
};

}  // namespace ontrain::backend
