#include "late_backend.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <variant>

#include "backend/job.h"
#include "cpu/executable.h"
#include "training/state/sharing.h"

namespace ontrain::test {
namespace {

using backend::Handle;
using backend::Job;
using backend::Outcome;

// All ones is a NaN, so that reading what was never written shows.
constexpr std::byte kScramble{0xff};

void Scramble(std::span<std::byte> bytes) {
  for (std::byte& byte : bytes) byte ^= kScramble;
}

// What is allocated counts against SetMemoryLimit, so that a test can make the device run out. Uploads are not in the
// host's heap, where the caller's own tensors are.
struct Memory final : backend::DeviceTensor {
  Memory(DataType type, const Shape& shape, bool counts)
      : DeviceTensor(type, shape),
        size(static_cast<size_t>(ByteCount(type, shape))),
        counted(counts ? static_cast<int64_t>(size) : 0),
        scrambled(size + Buffer::kPadding) {}

  size_t size;
  Buffer counted;
  std::vector<std::byte> scrambled;
};

struct Scratch final : backend::Arena {
  Buffer buffer;
};

std::span<std::byte> BytesOf(backend::DeviceTensor& tensor) {
  auto& memory = dynamic_cast<Memory&>(tensor);
  return std::span(memory.scrambled).first(memory.size);
}

struct Device {
  void operator()(const Job::ZeroCommand& zero) const { std::ranges::fill(BytesOf(*zero.target), kScramble); }
  void operator()(const Job::CopyCommand& copy) const {
    std::ranges::copy(BytesOf(*copy.source), BytesOf(*copy.target).begin());
  }
  void operator()(const Job::DownloadCommand& download) const {
    const Tensor& copy = outcome.downloads.emplace_back(download.source->type(), download.source->shape());
    std::ranges::copy(BytesOf(*download.source), copy.bytes().begin());
    Scramble(copy.bytes());
  }
  void operator()(const Job::DownloadOutputCommand& download) const {
    const auto& executable = dynamic_cast<const cpu::Executable&>(*download.plan);
    const Tensor& output = outcome.downloads.emplace_back(executable.Output(download.output));
    // An output may be a view of a slot.
    const Plan& plan = executable.plan();
    if (plan.buffers[plan.outputs[download.output].buffer].space == BufferPlace::Space::kSlot) Scramble(output.bytes());
  }
  void operator()(const Job::RunCommand& run) const {
    std::vector<std::byte*> slots;
    slots.reserve(run.slots.size());
    for (const Handle& slot : run.slots) slots.push_back(slot ? BytesOf(*slot).data() : nullptr);
    const auto scramble_slots = [&] {
      for (const Handle& slot : run.slots) {
        if (slot) Scramble(BytesOf(*slot));
      }
    };
    scramble_slots();
    try {
      dynamic_cast<cpu::Executable&>(*run.plan).Run(slots, dynamic_cast<Scratch&>(*run.arena).buffer, run.options,
                                                    timed ? &outcome.timings : nullptr);
    } catch (...) {
      scramble_slots();
      throw;
    }
    scramble_slots();
  }

  Outcome& outcome;
  bool timed;
};

class LateJob final : public backend::Submission {
 public:
  explicit LateJob(Job job) : job_(std::move(job)) {}

  [[nodiscard]] bool IsDone() override {
    constexpr int kQuestionsBeforeDone = 2;
    if (questions_++ == kQuestionsBeforeDone) Run();
    return done_;
  }

  Outcome Wait() override {
    if (!done_) Run();
    return std::move(outcome_);
  }

 private:
  void Run() {
    done_ = true;
    try {
      for (const Job::Command& command : job_.commands()) {
        std::visit(Device{outcome_, job_.IsTimed(outcome_.completed_commands)}, command);
        ++outcome_.completed_commands;
      }
    } catch (...) {
      outcome_.failure = std::current_exception();
    }
  }

  Job job_;
  Outcome outcome_;
  int questions_ = 0;
  bool done_ = false;
};

// Without the fused cross-entropy, a language model's logits take more memory than a test allows them.
bool Lacks(Op op) { return TraitsOf(op).kind == PrimitiveTraits::kFused && op != Op::kCrossEntropy; }

class LateBackend final : public backend::Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "late"; }

  Handle Allocate(DataType type, const Shape& shape) override {
    return std::make_shared<Memory>(type, shape, /*counts=*/true);
  }
  Handle Adopt(const Tensor& tensor) override {
    Handle memory = std::make_shared<Memory>(tensor.type(), tensor.shape(), /*counts=*/false);
    Upload(tensor.bytes(), *memory);
    return memory;
  }
  void Upload(std::span<const std::byte> bytes, backend::DeviceTensor& target) override {
    std::ranges::copy(bytes, BytesOf(target).begin());
    Scramble(BytesOf(target));
  }
  std::shared_ptr<backend::Arena> NewArena() override { return std::make_shared<Scratch>(); }

  [[nodiscard]] PlanLimits plan_limits() const override {
    std::vector<Op> fused;
    for (const PrimitiveTraits& traits : kPrimitives) {
      if (Lacks(traits.op)) fused.push_back(traits.op);
    }
    return {fused};
  }
  std::shared_ptr<backend::PreparedPlan> Prepare(Plan plan) override {
    for (const Instruction& instruction : plan.instructions) {
      EXPECT_FALSE(Lacks(instruction.op)) << NameOf(instruction.op);
    }
    return std::make_shared<cpu::Executable>(std::move(plan));
  }
  std::unique_ptr<backend::Submission> Submit(Job job) override { return std::make_unique<LateJob>(std::move(job)); }
};

void UseUsualBackend() {
  const char* name = std::getenv("ONTRAIN_TEST_BACKEND");
  training::SetBackend(name != nullptr && std::string_view(name) == "late" ? NewLateBackend() : nullptr);
}

class ChoiceOfBackend final : public testing::Environment {
  void SetUp() override { UseUsualBackend(); }
};

const testing::Environment* const kChoice = testing::AddGlobalTestEnvironment(new ChoiceOfBackend);

}  // namespace

std::shared_ptr<backend::Backend> NewLateBackend() { return std::make_shared<LateBackend>(); }

UsingBackend::UsingBackend(std::shared_ptr<backend::Backend> backend) { training::SetBackend(std::move(backend)); }
UsingBackend::~UsingBackend() { UseUsualBackend(); }

}  // namespace ontrain::test
