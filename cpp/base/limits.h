#pragma once

#include <cstdint>

// What the core accepts. Input past one of these is refused before anything large is allocated.
namespace ontrain::limits {

// One file: protobuf and FlatBuffers both address 2 GiB.
inline constexpr int64_t kFileBytes = (int64_t{1} << 31) - 1;
// A checkpoint of ours, whose offsets are read as unsigned. It holds whatever a WebAssembly memory does.
inline constexpr int64_t kCheckpointBytes = (int64_t{1} << 32) - 1;
// One tensor. Its element offsets therefore fit 32 bits.
inline constexpr int64_t kTensorElements = (int64_t{1} << 31) - 1;
inline constexpr int64_t kTensorBytes = (int64_t{1} << 31) - 1;
// The rank of a model's tensors, and of the views that operators such as Tile take of them.
inline constexpr int kRank = 8;
inline constexpr int kViewRank = 2 * kRank;
// Nodes in a model, and after its functions and loops are expanded.
inline constexpr int64_t kModelNodes = 250'000;
// Primitives in one compiled graph, gradients included.
inline constexpr int64_t kGraphNodes = 1'000'000;
// Subgraphs and function calls inside one another.
inline constexpr int kNesting = 32;
// Elements read and written while one graph folds constants.
inline constexpr int64_t kFoldedElements = int64_t{1} << 26;
// Elements of an input whose values decide a shape or a branch.
inline constexpr int64_t kShapeInputElements = 4096;
// Everything that one WebAssembly memory can address.
inline constexpr int64_t kHeapBytes = (int64_t{1} << 32) - (int64_t{1} << 16);

}  // namespace ontrain::limits
