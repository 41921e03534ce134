#include "webgpu/recorder.h"

#include <algorithm>
#include <set>
#include <variant>

#include "webgpu/executable.h"

namespace ontrain::webgpu {
namespace {

using backend::Job;

bool IsFirstTerm(const Instruction& instruction) {
  return instruction.op == Op::kStore && instruction.write == Write::kAddUnlessReset && !instruction.has_no_results();
}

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
      // Each is the first write to its accumulator, so neither depends on the other.
      options.is_independent = !options.is_timed && i > plan.backward_begin && IsFirstTerm(instruction) &&
                               IsFirstTerm(plan.instructions[i - 1]);
      double flops = 0;
      for (const Launch& launch : executable.LaunchesOf(i)) {
        if (launch.checks) submission_.checks.push_back({command_, &plan, &instruction});
        options.check = static_cast<uint32_t>(submission_.checks.size());
        Dispatch(launch, options, static_cast<GpuArena&>(*run.arena));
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
  void CopyWords(Launch launch, Place source, Place target, int64_t bytes, bool is_independent) {
    const int64_t words = DivideRoundingUp(bytes, sizeof(uint32_t));
    launch.uniforms.back() = static_cast<uint32_t>(words);
    launch.groups = DivideRoundingUp(words, kThreads);
    if (words > 0) encoder_.Dispatch(launch, std::array{target, source}, {.is_independent = is_independent});
  }

  void CopyWords(const Launch& launch, const backend::DeviceTensor& source, const backend::DeviceTensor& target) {
    const int64_t bytes = ByteCount(target.type(), target.shape());
    if (bytes == 0) return;
    if (copied_.contains(&source) || copied_.contains(&target)) copied_.clear();
    CopyWords(launch, PlaceOf(BlockOf(source)), PlaceOf(BlockOf(target)), bytes, !copied_.empty());
    copied_.insert({&source, &target});
  }

  void Dispatch(const Launch& launch, Encoder::Options options, GpuArena& arena) {
    const auto start = [&](const Launch::Operand& operand) {
      return std::pair(buffers_[operand.buffer].page,
                       buffers_[operand.buffer].offset + (operand.offset * SizeOf(operand.type)));
    };
    if (launch.is_needless_in_place && start(launch.operands[0]) == start(launch.operands[1])) return;
    const std::vector<size_t> gathered = OperandsToGather(launch, buffers_);
    if (gathered.empty()) return encoder_.Dispatch(launch, buffers_, options);
    int64_t bytes = 0;
    for (const size_t i : gathered) bytes += launch.operands[i].end - launch.operands[i].begin;
    Place next = PlaceOf(Reserve(arena.spare, bytes, "an operation's scattered operands"));
    Launch moved = launch;
    std::vector<Place> places = buffers_;
    for (const size_t i : gathered) {
      Launch::Operand& operand = moved.operands[i];
      const Place source = buffers_[std::exchange(operand.buffer, static_cast<int>(places.size()))];
      CopyWords(resources_.copy, {source.page, source.offset + operand.begin}, next, operand.end - operand.begin,
                false);
      places.push_back({next.page, next.offset - operand.begin});
      next.offset += operand.end - operand.begin;
    }
    options.is_independent = false;
    encoder_.Dispatch(moved, places, options);
  }

  // Lets a block of the arena grow to this size, and lose what it held if it does.
  const Block& Reserve(std::shared_ptr<Block>& block, int64_t bytes, const char* what) {
    if (!block || block->bytes() < bytes) {
      block = nullptr;  // First, so that the two are held together only if this job has used the old one.
      block = resources_.heap->AllocateAlone(bytes, what);
    }
    return *blocks_.emplace_back(block);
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
    constexpr const char* kWhat = "a tensor";
    resources_.heap->RequireFits(executable.largest_bytes(), kWhat);
    const int64_t page_bytes = resources_.heap->page_bytes();
    std::vector<std::shared_ptr<Block>>& pages = static_cast<GpuArena&>(*run.arena).pages;
    for (size_t page = 0; static_cast<int64_t>(page) * page_bytes <= executable.arena_bytes(); ++page) {
      if (page == pages.size()) pages.emplace_back();
      Reserve(pages[page], std::min(page_bytes, executable.arena_bytes() - (static_cast<int64_t>(page) * page_bytes)),
              kWhat);
    }
    const auto in_arena = [&](int64_t position) {
      return PlaceOf(*pages[static_cast<size_t>(position / page_bytes)], position % page_bytes);
    };

    buffers_.clear();
    for (const auto& [space, position] : plan.buffers) {
      const auto index = static_cast<size_t>(position);
      if (space == BufferPlace::Space::kArena) {
        buffers_.push_back(in_arena(position));
      } else if (space == BufferPlace::Space::kConstant) {
        buffers_.push_back(PlaceOf(*executable.constants[index]));
      } else {
        buffers_.push_back(run.slots[index] ? PlaceOf(BlockOf(*run.slots[index])) : Place());
      }
    }
    buffers_.push_back(in_arena(executable.workspace_position()));
  }

  Resources& resources_;
  Submission& submission_;
  Encoder encoder_{resources_.shaders};
  size_t command_ = 0;
  // Those of the latest run.
  std::vector<Place> buffers_;
  // Their pages must last until the job is submitted.
  std::vector<std::shared_ptr<Block>> blocks_;
  // The tensors of the latest copies, none of which depends on another.
  std::set<const backend::DeviceTensor*> copied_;
};

}  // namespace

void Record(Resources& resources, Submission& submission) { Recorder(resources, submission).Submit(); }

}  // namespace ontrain::webgpu
