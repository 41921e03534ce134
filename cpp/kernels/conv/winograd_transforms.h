#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/conv/methods.h"
#include "kernels/gemm/tile.h"

// Winograd's F(2x2, 3x3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016). A tile is
// 2 by 2 outputs. Its 4 by 4 inputs and the filter are each turned into 16 values, which multiply one by one.
namespace ontrain::kernels::conv::winograd {

inline constexpr int kPlanes = 16;
// The most channels that one call transforms.
inline constexpr int kMostChannels = 72;

// A matrix for each of the 16 values, as rows or as panels.
struct Planes {
  float* data;
  ptrdiff_t plane_stride;
  ptrdiff_t row_stride;
  ptrdiff_t panel_stride = gemm::kPanelWidth;

  [[nodiscard]] float* At(int row, int column) const {
    return data + (row * row_stride) + (column / gemm::kPanelWidth * panel_stride) + (column % gemm::kPanelWidth);
  }
};

// Tiles are counted along rows, and then over the images.
int64_t TileCount(const ConvShape& shape);

// These write whole vectors. Planes have a row for each tile and a column for each channel.
void TransformInputs(const ConvShape& shape, const float* x, gemm::Range tiles, gemm::Range channels, const Planes& to);
void TransformOutputGradients(const ConvShape& shape, const float* dy, gemm::Range tiles, gemm::Range channels,
                              const Planes& to);
// A row for each channel that the pass reads, and a column for each that it writes.
void TransformFilter(const Pass& pass, const float* filter, gemm::Range in, gemm::Range out, const Planes& to);

// The way back, which adds the bias and clamps.
void RestoreOutputs(const ConvShape& shape, const Planes& from, gemm::Range tiles, gemm::Range channels,
                    const PassOperands& operands);
// From a row for each output channel and a column for each input channel.
void RestoreFilterGradient(const ConvShape& shape, const Planes& from, gemm::Range out, gemm::Range in, bool adds,
                           float* gradient);

}  // namespace ontrain::kernels::conv::winograd
