#pragma once

#include <cstdint>
#include <string>

#include "webgpu/launch.h"

namespace ontrain::webgpu {

// `batch` products [m, k] [k, n], behind every matrix product and convolution. Its parts are WGSL that sees `item`, the
// product's number, and the rows, columns and depths that are named below, which are always in range.
struct Gemm {
  struct Factor {
    // Statements that return an element.
    std::string code;
    // Whether neighbours in depth are neighbours in memory, rather than those in a row or column of the result.
    bool is_dense_in_depth = true;
  };

  // Has what the parts refer to.
  Shader shader;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // Runs once in each thread, before the others.
  std::string start{};
  // Of `row` and `depth`.
  Factor left;
  // Of `depth` and `column`.
  Factor right;
  // Takes the `sum` at `row` and `column`.
  std::string finish;
  // The products are too small for tiles, and neighbours in memory belong to neighbouring ones.
  bool is_interleaved = false;
};

void EmitGemm(Kernel& kernel, Gemm gemm);

}  // namespace ontrain::webgpu
