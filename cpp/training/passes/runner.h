#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/memory.h"
#include "compiler/plan_cache.h"
#include "cpu/executable.h"
#include "training/losses/targets.h"
#include "training/passes/draft.h"
#include "training/passes/gradient_store.h"
#include "training/passes/statistics.h"
#include "training/trainable_model.h"

namespace ontrain::training {

// One run of the model.
struct Pass {
  // Complete.
  Feeds inputs;
  bool training = false;
  Names wanted;
  // All else that the graph depends on.
  std::string purpose;
  const Overlay* overlay = nullptr;
  // False for a plan that will not be wanted again.
  bool cached = true;
  // With the seed, the key of Dropout.
  int64_t number = 0;
  // For the draft's Extra inputs.
  std::vector<Tensor> extras{};
};

// What compiling found out, beside the plan.
struct ProgramNotes {
  std::vector<TargetLayout> targets;
  std::vector<StatisticsOutput> statistics;
  // The parameters that get a gradient.
  std::vector<size_t> reached;
};

struct Program {
  std::shared_ptr<cpu::Executable> executable;
  std::shared_ptr<const ProgramNotes> notes;
};

// Compiles passes of one model, and runs them in one arena.
class Runner {
 public:
  explicit Runner(TrainableModel& model) : model_(model) {}

  // Unless the plan is known, lowers the model and lets `finish` set the goals. With seeds, the trainable parameters'
  // gradients are among them.
  Program Prepare(const Pass& pass, FunctionRef<void(Draft&, ProgramNotes&)> finish);

  void RunForward(const Program& program, const Pass& pass, std::vector<cpu::KernelTiming>* timings = nullptr);
  // Right after RunForward.
  void RunBackward(const Program& program, const Pass& pass, GradientStore& gradients,
                   std::vector<cpu::KernelTiming>* timings = nullptr);
  // The wanted values, where the plan's outputs begin with them.
  std::vector<NamedTensor> Infer(const Pass& pass);

  void ReleaseArena() {
    arena_ = Buffer();
    ++runs_;
  }
  // Changes whenever the arena is used.
  [[nodiscard]] int64_t runs() const { return runs_; }

 private:
  struct Noted {
    std::weak_ptr<cpu::Executable> executable;
    std::shared_ptr<const ProgramNotes> notes;
  };

  void Bind(const Pass& pass, Draft& draft) const;
  std::vector<lowering::BatchStatistics> LowerInto(const Pass& pass, Draft& draft) const;
  void FillSlots(const Pass& pass, const GradientStore* gradients);

  TrainableModel& model_;
  PlanCache plans_;
  std::vector<Noted> noted_;
  Buffer arena_;
  // The inputs, the model's tensors, the parameters' gradients, the key, the overlay's tensors and the extras.
  std::vector<std::byte*> slots_;
  std::array<uint64_t, 2 + (Buffer::kPadding / sizeof(uint64_t))> key_{};
  int64_t runs_ = 0;
};

// Outputs of the last run, from the `first` on, under these names.
std::vector<NamedTensor> OutputsOf(const Program& program, const Names& names, size_t first = 0);

}  // namespace ontrain::training
