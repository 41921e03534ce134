#pragma once

#include <memory>
#include <utility>

#include "webgpu/encoder.h"
#include "webgpu/memory.h"
#include "webgpu/submission.h"

namespace ontrain::webgpu {

inline Place PlaceOf(const Block& block, int64_t offset = 0) { return {block.page(), block.offset() + offset}; }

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

// Turns the submission's job into one list of dispatches, which nothing on the host interrupts, and submits that.
void Record(Resources& resources, Submission& submission);

}  // namespace ontrain::webgpu
