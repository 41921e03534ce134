#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "backend/backend.h"

// The little of WebGPU that the back end needs. js/core/gpu implements it, and knows nothing of plans.
namespace ontrain::webgpu {

// WebGPU promises a shader eight storage buffers, and one holds the job's status.
inline constexpr size_t kPagesPerDispatch = 7;
// A dispatch sees this many words of the job's uniforms, from an offset that is a multiple of the alignment.
inline constexpr size_t kUniformWindow = 1024;
inline constexpr size_t kUniformAlignment = 64;

// Twelve words, as js/core/gpu/driver.ts reads them.
struct Command {
  enum class Kind : uint32_t {  // NOLINT(performance-enum-size)
    kDispatch,
    kTimedDispatch,
    // Of `size` bytes at `offset` of the first page.
    kDownload,
    // What follows goes into another submit.
    kCut,
  };

  Kind kind = Kind::kDispatch;
  uint32_t shader = 0;
  // For a dispatch, the number of workgroups and the byte offset of its uniforms.
  uint32_t size = 0;
  uint32_t offset = 0;
  uint32_t page_count = 0;
  std::array<uint32_t, kPagesPerDispatch> pages = {};
};

// A shader cannot throw. So a check that fails writes this, and from then on no shader of the job writes anything.
struct Status {
  // Zero, or the check's number.
  uint32_t check = 0;
  uint32_t position = 0;
  int64_t value = 0;
};

// What a device gives back for one list of commands.
class Results : public backend::Resource {
 public:
  [[nodiscard]] virtual bool IsDone() = 0;
  // Fails if the device was lost, had no memory, or refused a submit. Nothing was written from that submit on.
  virtual Status Wait() = 0;
  virtual void ReadDownload(size_t index, std::span<std::byte> target) = 0;
  virtual double SecondsOfTimed(size_t index) = 0;
};

// Calls take effect in their order. None waits, so a page that does not fit fails the first job that uses it.
class Device : public backend::Resource {
 public:
  // The most that one page may hold.
  [[nodiscard]] virtual int64_t page_limit() const = 0;
  // A page is a storage buffer.
  virtual void CreatePage(uint32_t page, int64_t bytes) = 0;
  virtual void DestroyPage(uint32_t page) = 0;
  // `offset` is a multiple of four, and the bytes up to the next one may be overwritten too.
  virtual void Write(uint32_t page, int64_t offset, std::span<const std::byte> bytes) = 0;
  // Binding 0 is the uniforms, 1 the status, and the rest are the pages.
  virtual void CreateShader(uint32_t shader, const std::string& source) = 0;
  virtual std::unique_ptr<Results> Submit(std::span<const Command> commands, std::span<const uint32_t> uniforms) = 0;
};

// A back end that computes on the device.
std::shared_ptr<backend::Backend> NewBackend(std::shared_ptr<Device> device);

}  // namespace ontrain::webgpu
