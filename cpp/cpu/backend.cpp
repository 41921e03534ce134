// The CPU as a back end. Its memory is the host's, so nothing is copied to or from it.
#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "backend/host.h"
#include "backend/job.h"
#include "cpu/executable.h"

namespace ontrain::cpu {
namespace {

using backend::Handle;
using backend::Job;
using backend::Outcome;

struct HostTensor final : backend::DeviceTensor {
  explicit HostTensor(Tensor values) : DeviceTensor(values.type(), values.shape()), tensor(std::move(values)) {}

  Tensor tensor;
};

struct HostArena final : backend::Arena {
  Buffer buffer;
};

const Tensor& TensorOf(const backend::DeviceTensor& handle) { return static_cast<const HostTensor&>(handle).tensor; }

// Runs one command.
struct Interpreter {
  void operator()(const Job::ZeroCommand& zero) const {
    std::ranges::fill(TensorOf(*zero.target).bytes(), std::byte{0});
  }
  void operator()(const Job::CopyCommand& copy) const {
    std::ranges::copy(TensorOf(*copy.source).bytes(), TensorOf(*copy.target).bytes().begin());
  }
  void operator()(const Job::DownloadCommand& download) const {
    outcome.downloads.push_back(TensorOf(*download.source));
  }
  void operator()(const Job::DownloadOutputCommand& download) const {
    outcome.downloads.push_back(static_cast<const Executable&>(*download.plan).Output(download.output));
  }
  void operator()(const Job::RunCommand& run) const {
    std::vector<std::byte*> slots;
    slots.reserve(run.slots.size());
    for (const Handle& slot : run.slots) slots.push_back(slot ? TensorOf(*slot).data<std::byte>() : nullptr);
    static_cast<Executable&>(*run.plan).Run(slots, static_cast<HostArena&>(*run.arena).buffer, run.options,
                                            timed ? &outcome.timings : nullptr);
  }

  Outcome& outcome;
  bool timed;
};

struct FinishedJob final : backend::Submission {
  [[nodiscard]] bool IsDone() override { return true; }
  Outcome Wait() override { return std::move(outcome); }

  Outcome outcome;
};

class CpuBackend final : public backend::Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  Handle Allocate(DataType type, const Shape& shape) override { return Adopt(Tensor(type, shape)); }
  void Upload(std::span<const std::byte> bytes, backend::DeviceTensor& target) override {
    std::ranges::copy(bytes, TensorOf(target).bytes().begin());
  }
  Handle Adopt(const Tensor& tensor) override { return std::make_shared<HostTensor>(tensor); }
  std::shared_ptr<backend::Arena> NewArena() override { return std::make_shared<HostArena>(); }
  [[nodiscard]] int64_t RoomFor(const backend::Arena* arena, int64_t other_bytes) const override {
    const size_t own = arena != nullptr ? static_cast<const HostArena*>(arena)->buffer.size() : 0;
    // Plans, small objects and the heap's gaps need some too.
    const int64_t room = (FreeBufferBytes() + static_cast<int64_t>(own) - other_bytes) / 20 * 19;
    return std::max(room, static_cast<int64_t>(own));
  }

  std::shared_ptr<backend::PreparedPlan> Prepare(Plan plan) override {
    return std::make_shared<Executable>(std::move(plan));
  }

  std::unique_ptr<backend::Submission> Submit(Job job) override {
    auto finished = std::make_unique<FinishedJob>();
    Outcome& outcome = finished->outcome;
    try {
      for (const Job::Command& command : job.commands()) {
        std::visit(Interpreter{outcome, job.IsTimed(outcome.completed_commands)}, command);
        ++outcome.completed_commands;
      }
    } catch (...) {
      outcome.failure = std::current_exception();
    }
    return finished;
  }
};

}  // namespace
}  // namespace ontrain::cpu

namespace ontrain::backend {

const std::shared_ptr<Backend>& HostBackend() {
  static const std::shared_ptr<Backend> host = std::make_shared<cpu::CpuBackend>();
  return host;
}

void EvaluateOnHost(const Instruction& instruction, std::span<std::byte* const> buffers) {
  cpu::RunInstruction(instruction, buffers);
}

}  // namespace ontrain::backend
