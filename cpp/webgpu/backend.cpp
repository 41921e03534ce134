// WebGPU as a back end. A job becomes one list of dispatches, which nothing on the host interrupts.
#include <set>
#include <utility>
#include <variant>

#include "backend/job.h"
#include "webgpu/encoder.h"
#include "webgpu/executable.h"
#include "webgpu/memory.h"
#include "webgpu/submission.h"

namespace ontrain::webgpu {
namespace {

using backend::Handle;
using backend::Job;

Place PlaceOf(const Block& block, int64_t offset = 0) { return {block.page(), block.offset() + offset}; }

// What lasts from job to job.
struct Resources {
  explicit Resources(std::shared_ptr<Device> device) : heap(std::make_shared<Heap>(std::move(device))) {}

  // Copies words from buffer 1 to buffer 0, or writes zeros. Its last uniform is their number. A device's own copy
  // would go ahead after a check has failed.
  Launch WordCopy(bool has_source) {
    Shader shader;
    shader.launch.shares_dispatch = true;
    shader.Reads("x", {has_source ? 1 : -1, DataType::kInt32}).Writes("y", {0, DataType::kInt32});
    shader.ForEach(0, "  set_y(i, x(i));");
    return shaders.Keep(std::move(shader));
  }

  std::shared_ptr<Heap> heap;
  Shaders shaders{heap->device()};
  Constants constants;
  Launch copy = WordCopy(/*has_source=*/true);
  Launch zero = WordCopy(/*has_source=*/false);
};

// Encodes a job's commands, one by one.
class Recorder {
 public:
  Recorder(Resources& resources, Submission& submission) : resources_(resources), submission_(submission) {}

  void Submit() {
    for (; command_ < submission_.job.commands().size(); ++command_)
      std::visit(*this, submission_.job.commands()[command_]);
    submission_.is_cut = encoder_.is_cut();
    resources_.heap->DestroyEmptyPages();
    submission_.results = resources_.heap->device().Submit(encoder_.commands(), encoder_.uniforms());
  }

  void operator()(const Job::ZeroCommand& zero) { CopyWords(resources_.zero, *zero.target, *zero.target); }
  void operator()(const Job::CopyCommand& copy) { CopyWords(resources_.copy, *copy.source, *copy.target); }
  void operator()(const Job::DownloadCommand& download) {
    Download(PlaceOf(BlockOf(*download.source)), download.source->type(), download.source->shape());
  }
  void operator()(const Job::DownloadOutputCommand& download) {
    const View& view = download.plan->plan().outputs[download.output];
    const Place place = buffers_[view.buffer];
    Download({place.page, place.offset + (view.offset * SizeOf(view.type))}, view.type, view.shape);
  }
  void operator()(const Job::RunCommand& run) {
    using Part = backend::RunOptions::Part;
    const auto& executable = static_cast<const Executable&>(*run.plan);
    const Plan& plan = executable.plan();
    PlaceBuffers(run);
    copied_.clear();
    const size_t end = run.options.part == Part::kForward ? plan.backward_begin : plan.instructions.size();
    for (size_t i = run.options.part == Part::kBackward ? plan.backward_begin : 0; i < end; ++i) {
      const Instruction& instruction = plan.instructions[i];
      Encoder::Options options{.adds = instruction.Adds(run.options.reset_accumulators),
                               .is_timed = submission_.job.IsTimed(command_)};
      double flops = 0;
      for (const Launch& launch : executable.LaunchesOf(i)) {
        if (launch.checks) submission_.checks.push_back({command_, &plan, &instruction});
        options.check = static_cast<uint32_t>(submission_.checks.size());
        encoder_.Dispatch(launch, buffers_, options);
        options.is_independent = true;
        flops += launch.flops;
      }
      if (!options.is_timed) continue;
      submission_.timings.push_back(
          {{Describe(instruction), plan.origins[instruction.origin], i >= plan.backward_begin, 0, flops},
           encoder_.timed_dispatches()});
    }
  }

 private:
  void CopyWords(Launch launch, const backend::DeviceTensor& source, const backend::DeviceTensor& target) {
    const int64_t words = DivideRoundingUp(ByteCount(target.type(), target.shape()), sizeof(uint32_t));
    if (words == 0) return;
    launch.uniforms.back() = static_cast<uint32_t>(words);
    launch.groups = DivideRoundingUp(words, kThreads);
    if (copied_.contains(&source) || copied_.contains(&target)) copied_.clear();
    encoder_.Dispatch(launch, std::array{PlaceOf(BlockOf(target)), PlaceOf(BlockOf(source))},
                      {.is_independent = !copied_.empty()});
    copied_.insert({&source, &target});
  }

  void Download(Place place, DataType type, const Shape& shape) {
    const int64_t bytes = std::ssize(submission_.downloads.emplace_back(type, shape).bytes());
    // An empty view may begin anywhere.
    encoder_.Download({place.page, bytes > 0 ? place.offset : 0}, bytes);
  }

  void PlaceBuffers(const Job::RunCommand& run) {
    auto& executable = static_cast<Executable&>(*run.plan);
    const Plan& plan = executable.plan();
    if (executable.constants.size() < plan.constants.size()) {
      executable.constants = resources_.constants.Upload(*resources_.heap, plan.constants);
    }
    std::shared_ptr<Block>& arena = static_cast<GpuArena&>(*run.arena).block;
    if (!arena || arena->bytes() < executable.arena_bytes()) {
      arena = nullptr;  // First, so that the two are held together only if this job has used the old one.
      arena = resources_.heap->AllocateAlone(executable.arena_bytes(), "a step's activations");
    }
    arenas_.push_back(arena);

    buffers_.clear();
    for (const auto& [space, position] : plan.buffers) {
      const auto index = static_cast<size_t>(position);
      if (space == BufferPlace::Space::kArena) {
        buffers_.push_back(PlaceOf(*arena, position));
      } else if (space == BufferPlace::Space::kConstant) {
        buffers_.push_back(PlaceOf(*executable.constants[index]));
      } else {
        buffers_.push_back(run.slots[index] ? PlaceOf(BlockOf(*run.slots[index])) : Place());
      }
    }
    buffers_.push_back(PlaceOf(*arena, plan.arena_bytes));
  }

  Resources& resources_;
  Submission& submission_;
  Encoder encoder_{resources_.shaders};
  size_t command_ = 0;
  // Those of the latest run.
  std::vector<Place> buffers_;
  // Their pages must last until the job is submitted.
  std::vector<std::shared_ptr<Block>> arenas_;
  // The tensors of the latest copies, none of which depends on another.
  std::set<const backend::DeviceTensor*> copied_;
};

class GpuBackend final : public backend::Backend {
 public:
  explicit GpuBackend(std::shared_ptr<Device> device) : resources_(std::move(device)) {}

  [[nodiscard]] std::string_view name() const override { return "webgpu"; }

  Handle Allocate(DataType type, const Shape& shape) override {
    return std::make_shared<GpuTensor>(*resources_.heap, type, shape);
  }
  void Upload(std::span<const std::byte> bytes, backend::DeviceTensor& target) override {
    resources_.heap->device().Write(BlockOf(target).page(), BlockOf(target).offset(), bytes);
  }
  Handle Adopt(const Tensor& tensor) override {
    const Tensor wide = tensor.Widened();
    Handle handle = Allocate(wide.type(), wide.shape());
    Upload(wide.bytes(), *handle);
    return handle;
  }
  std::shared_ptr<backend::Arena> NewArena() override { return std::make_shared<GpuArena>(); }
  // WebGPU does not tell how much memory is free.
  [[nodiscard]] int64_t RoomFor(const backend::Arena* /*arena*/, int64_t /*other_bytes*/) const override {
    return resources_.heap->device().page_limit();
  }

  [[nodiscard]] std::vector<Op> LackedPrimitives() const override {
    std::vector<Op> lacked;
    for (const PrimitiveTraits& traits : kPrimitives) {
      if (IsLacked(traits.op)) lacked.push_back(traits.op);
    }
    return lacked;
  }
  std::shared_ptr<backend::PreparedPlan> Prepare(Plan plan) override {
    return std::make_shared<Executable>(std::move(plan), resources_.shaders);
  }

  std::unique_ptr<backend::Submission> Submit(Job job) override {
    auto submission = std::make_unique<Submission>(std::move(job));
    Recorder(resources_, *submission).Submit();
    return submission;
  }

 private:
  Resources resources_;
};

}  // namespace

std::shared_ptr<backend::Backend> NewBackend(std::shared_ptr<Device> device) {
  return std::make_shared<GpuBackend>(std::move(device));
}

}  // namespace ontrain::webgpu
