#include "kernels/conv/patches.h"

#include <algorithm>
#include <array>

#include "kernels/conv/pass.h"
#include "kernels/gemm/packing.h"
#include "kernels/simd.h"

namespace ontrain::kernels::conv {
namespace {

using gemm::Range;
using simd::kLanes;

// Columns of the patch matrix that lie side by side in the image.
struct Run {
  // From the element that tap 0 reads first.
  int64_t offset;
  int column;
  int length;
};

// As many of a block's taps as are copied together.
struct Taps {
  static constexpr int kCapacity = 64;

  int count = 0;
  std::array<Run, kCapacity> runs;
  std::array<Point, kCapacity> distances;
  // The same runs with neighbours joined, for pixels whose taps are all inside the image.
  int joined_count = 0;
  std::array<Run, kCapacity> joined;
};

// Lists taps from `column` of the block on, and returns the column after them.
int64_t ListTaps(const ConvShape& shape, int64_t group, Range columns, int64_t column, Taps& taps) {
  for (; column < columns.size && taps.count < Taps::kCapacity; ++taps.count) {
    const int64_t channel = (columns.begin + column) % shape.in_channels;
    const Reach reach = ReachOf(shape, (columns.begin + column) / shape.in_channels);
    const Run run = {(((reach.pixels * shape.groups) + group) * shape.in_channels) + channel, static_cast<int>(column),
                     static_cast<int>(std::min(shape.in_channels - channel, columns.size - column))};
    taps.runs[taps.count] = run;
    taps.distances[taps.count] = reach.distance;
    Run* last = taps.joined_count == 0 ? nullptr : &taps.joined[taps.joined_count - 1];
    if (last != nullptr && last->offset + last->length == run.offset) {
      last->length += run.length;
    } else {
      taps.joined[taps.joined_count++] = run;
    }
    column += run.length;
  }
  return column;
}

// Whole vectors are written; what spills over is overwritten by the next run, or falls in the row's padding.
inline void CopyRun(const float* source, int length, float* target) {
  int i = 0;
  for (; i + (4 * kLanes) <= length; i += 4 * kLanes) {
    for (int j = 0; j < 4 * kLanes; j += kLanes) simd::Store(target + i + j, simd::Load(source + i + j));
  }
#pragma clang loop unroll(disable)
  for (; i < length; i += kLanes) {
    simd::Store(target + i, simd::Load(source + i));
    // Keeps the loop from becoming a call to memcpy, which is slow for short runs in WebAssembly.
    asm("" : "+r"(i));
  }
}

inline void ZeroRun(int length, float* target) {
  for (int i = 0; i < length; i += kLanes) {
    simd::Store(target + i, simd::Float4{});
    asm("" : "+r"(i));
  }
}

void CopyBorderPixel(const ConvShape& shape, const Taps& taps, const float* x, int64_t origin, const Point& corner,
                     float* row) {
  for (int tap = 0; tap < taps.count; ++tap) {
    const Run& run = taps.runs[tap];
    bool inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      inside &= static_cast<uint64_t>(corner[axis] + taps.distances[tap][axis]) <
                static_cast<uint64_t>(shape.axes[axis].input);
    }
    if (inside) {
      CopyRun(x + (origin + run.offset), run.length, row + run.column);
    } else {
      ZeroRun(run.length, row + run.column);
    }
  }
}

void CopyTaps(const ConvShape& shape, const Taps& taps, const float* x, Range pixels, float* row, int64_t stride) {
  const int64_t channels = shape.groups * shape.in_channels;
  const int64_t step = shape.axes[2].stride;
  const Reach farthest = ReachOf(shape, shape.taps() - 1);
  PixelCursor cursor(shape, pixels.begin);
  for (int64_t left = pixels.size; left > 0;) {
    const int64_t count = std::min(left, cursor.RestOfRow());
    const Range near = InsideImage(shape, cursor, {}, count);
    const Range far = InsideImage(shape, cursor, farthest, count);
    const int64_t inside_begin = std::max(near.begin, far.begin);
    const int64_t inside_end = std::min(near.end(), far.end());
    int64_t origin = cursor.OriginPixel() * channels;
    for (int64_t i = 0; i < count; ++i, row += stride, origin += step * channels) {
      if (i < inside_begin || i >= inside_end) {
        CopyBorderPixel(shape, taps, x, origin, {cursor.Origin(0), cursor.Origin(1), cursor.Origin(2) + (i * step)},
                        row);
        continue;
      }
      for (int index = 0; index < taps.joined_count; ++index) {
        const Run& run = taps.joined[index];
        CopyRun(x + (origin + run.offset), run.length, row + run.column);
      }
    }
    cursor.Advance(count);
    left -= count;
  }
}

}  // namespace

gemm::Matrix CopyPatches(const ConvShape& shape, const float* x, int64_t group, Range pixels, Range columns,
                         float* scratch) {
  const int64_t stride = gemm::PaddedStride(columns.size);
  for (int64_t column = 0; column < columns.size;) {
    Taps taps;
    column = ListTaps(shape, group, columns, column, taps);
    CopyTaps(shape, taps, x, pixels, scratch, stride);
  }
  return {scratch, stride};
}

}  // namespace ontrain::kernels::conv
