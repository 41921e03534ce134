// WebGPU as a back end.
#include <algorithm>
#include <utility>

#include "webgpu/executable.h"
#include "webgpu/recorder.h"

namespace ontrain::webgpu {
namespace {

using backend::Handle;
using backend::Job;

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
    Handle handle = Allocate(tensor.type(), tensor.shape());
    Upload(tensor.bytes(), *handle);
    return handle;
  }
  // Nothing waits for this submit. If its result has no memory, the next job that reads it says so.
  Handle Widened(Handle halves) override {
    const Shape flat = {ElementCount(halves->shape())};
    Handle wide = Allocate(DataType::kFloat32, halves->shape());
    if (flat[0] == 0) return wide;
    Kernel kernel(-1);
    EmitCopy(kernel, {0, halves->type(), 0, flat, {1}}, {1, wide->type(), 0, flat, {1}});
    Encoder encoder(resources_.shaders);
    encoder.Dispatch(resources_.shaders.Keep(std::move(kernel.shaders[0])),
                     std::array{PlaceOf(BlockOf(*halves)), PlaceOf(BlockOf(*wide))}, {});
    resources_.heap->device().Submit(encoder.commands(), encoder.uniforms());
    return wide;
  }
  std::shared_ptr<backend::Arena> NewArena() override { return std::make_shared<GpuArena>(); }
  // WebGPU does not tell how much memory is free. A phone gives a page about this much.
  [[nodiscard]] int64_t RoomFor(const backend::Arena* /*arena*/, int64_t /*other_bytes*/) const override {
    return std::max(resources_.heap->page_bytes(), int64_t{1} << 30);
  }

  [[nodiscard]] bool runs_custom_operators() const override { return false; }
  [[nodiscard]] PlanLimits plan_limits() const override {
    PlanLimits limits{.page_bytes = resources_.heap->page_bytes(), .formula_operands = kPagesPerDispatch};
    for (const PrimitiveTraits& traits : kPrimitives) {
      if (IsLacked(traits.op)) limits.decomposed.push_back(traits.op);
    }
    return limits;
  }
  std::shared_ptr<backend::PreparedPlan> Prepare(Plan plan) override {
    return std::make_shared<Executable>(std::move(plan), resources_.shaders, resources_.heap->page_bytes());
  }

  std::unique_ptr<backend::Submission> Submit(Job job) override {
    auto submission = std::make_unique<Submission>(std::move(job));
    Record(resources_, *submission);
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
