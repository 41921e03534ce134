// webgpu::Device on js/core/gpu, none of whose methods throws.
#include "bindings/gpu.h"

#include <utility>

#include "backend/host.h"
#include "base/error.h"
#include "bindings/convert.h"
#include "webgpu/device.h"

namespace ontrain::bindings {
namespace {

class Results final : public webgpu::Results {
 public:
  ~Results() override {
    if (!job.isUndefined()) job.call<void>("release");
  }

  [[nodiscard]] bool IsDone() override { return job["isDone"].isTrue(); }
  webgpu::Status Wait() override {
    if (!IsDone()) Fail(ErrorCode::kRuntime, "A call on the GPU was dropped before it had ended.");
    if (const val failure = job["failure"]; !failure.isUndefined()) {
      const bool lacks_memory = ToString(failure["code"]) == NameOf(ErrorCode::kOutOfMemory);
      Fail(lacks_memory ? ErrorCode::kOutOfMemory : ErrorCode::kRuntime, ToString(failure["message"]));
    }
    webgpu::Status status;
    job.call<void>("readStatus", ViewOf(std::as_bytes(std::span(&status, 1))));
    return status;
  }
  void ReadDownload(size_t index, std::span<std::byte> target) override {
    job.call<void>("readDownload", index, ViewOf(target));
  }
  double SecondsOfTimed(size_t index) override { return job.call<double>("secondsOfTimed", index); }

  val job;
};

class Device final : public webgpu::Device {
 public:
  explicit Device(val driver) : driver_(std::move(driver)), page_limit_(ToInt(driver_["pageLimit"])) {}
  ~Device() override { driver_.call<void>("destroy"); }

  [[nodiscard]] int64_t page_limit() const override { return page_limit_; }
  void CreatePage(uint32_t page, int64_t bytes) override { driver_.call<void>("createPage", page, FromInt(bytes)); }
  void DestroyPage(uint32_t page) override { driver_.call<void>("destroyPage", page); }
  void Write(uint32_t page, int64_t offset, std::span<const std::byte> bytes) override {
    driver_.call<void>("write", page, FromInt(offset), ViewOf(bytes));
  }
  void CreateShader(uint32_t shader, const std::string& source) override {
    driver_.call<void>("createShader", shader, val::u8string(source.c_str()));
  }
  std::unique_ptr<webgpu::Results> Submit(std::span<const webgpu::Command> commands,
                                          std::span<const uint32_t> uniforms) override {
    auto results = std::make_unique<Results>();
    results->job = driver_.call<val>("submit", ViewOf(std::as_bytes(commands)), ViewOf(std::as_bytes(uniforms)));
    return results;
  }

 private:
  val driver_;
  int64_t page_limit_;
};

}  // namespace

std::shared_ptr<backend::Backend> ToBackend(const val& choice) {
  if (choice.isUndefined()) return nullptr;
  return choice.isString() ? backend::HostBackend() : webgpu::NewBackend(std::make_shared<Device>(choice));
}

}  // namespace ontrain::bindings
