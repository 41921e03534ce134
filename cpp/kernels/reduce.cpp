#include "kernels/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/integers.h"
#include "kernels/vector_math.h"

namespace ontrain::kernels {
namespace {

using namespace simd;  // NOLINT(google-build-using-namespace)

// The columns of one item of work: its running results stay in the first-level cache.
constexpr int kTileColumns = 512;

// One level of the tree reduces this many elements of the axis to one.
int BlockLength(AxisSplit shape) { return shape.inner == 1 ? 2048 : 128; }
int BlockCount(AxisSplit shape) {
  return std::max(1, static_cast<int>(DivideRoundingUp(shape.length, BlockLength(shape))));
}

template <Reducer kReducer>
Float4 Combine(Float4 a, Float4 b) {
  if constexpr (kReducer == Reducer::kSum) return a + b;
  if constexpr (kReducer == Reducer::kProduct) return a * b;
  return kReducer == Reducer::kMax ? Maximum(a, b) : Minimum(a, b);
}

constexpr float IdentityOf(Reducer reducer) {
  if (reducer == Reducer::kMax) return -kInfinity;
  if (reducer == Reducer::kMin) return kInfinity;
  return reducer == Reducer::kSum ? 0 : 1;
}

template <Reducer kReducer>
float ReduceRow(const float* x, int length) {
  constexpr auto kCombine = Combine<kReducer>;
  constexpr float kIdentity = IdentityOf(kReducer);
  Float4 chains[] = {Splat(kIdentity), Splat(kIdentity), Splat(kIdentity), Splat(kIdentity)};
  int i = 0;
  for (; i + (4 * kLanes) <= length; i += 4 * kLanes) {
    for (int chain = 0; chain < 4; ++chain) chains[chain] = kCombine(chains[chain], Load(x + i + (chain * kLanes)));
  }
  Float4 all = kCombine(kCombine(chains[0], chains[1]), kCombine(chains[2], chains[3]));
  for (; i < length; i += kLanes) all = kCombine(all, LoadPartial(x + i, length - i, kIdentity));
  all = kCombine(all, __builtin_shufflevector(all, all, 2, 3, 0, 1));
  return kCombine(all, __builtin_shufflevector(all, all, 1, 0, 3, 2))[0];
}

// Reduces `length` rows, `pitch` apart, to one.
template <Reducer kReducer>
void ReduceBlock(const float* x, int length, ptrdiff_t pitch, int width, float* y) {
  constexpr auto kCombine = Combine<kReducer>;
  if (pitch == 1) {
    *y = ReduceRow<kReducer>(x, length);
    return;
  }
  ForEachVector(width, [&](int i, int lanes) { StorePartial(y + i, Splat(IdentityOf(kReducer)), lanes); });
  int row = 0;
  for (; row + 4 <= length; row += 4, x += 4 * pitch) {
    ForEachVector(width, [&](int i, int lanes) {
      const auto at = [&](int offset) { return LoadPartial(x + (offset * pitch) + i, lanes); };
      const Float4 four = kCombine(kCombine(at(0), at(1)), kCombine(at(2), at(3)));
      StorePartial(y + i, kCombine(LoadPartial(y + i, lanes), four), lanes);
    });
  }
  for (; row < length; ++row, x += pitch) {
    ForEachVector(width, [&](int i, int lanes) {
      StorePartial(y + i, kCombine(LoadPartial(y + i, lanes), LoadPartial(x + i, lanes)), lanes);
    });
  }
}

// [outer, length, inner] to [outer, BlockCount, inner].
void ReduceLevel(Reducer reducer, AxisSplit shape, const float* x, float* y) {
  constexpr decltype(&ReduceBlock<Reducer::kSum>) kBlocks[] = {ReduceBlock<Reducer::kSum>,
                                                               ReduceBlock<Reducer::kProduct>,
                                                               ReduceBlock<Reducer::kMax>, ReduceBlock<Reducer::kMin>};
  const auto reduce_block = kBlocks[static_cast<int>(reducer)];
  const int block_length = BlockLength(shape);
  const int blocks = BlockCount(shape);
  const auto tiles = static_cast<int>(DivideRoundingUp(shape.inner, kTileColumns));
  const int cost = std::min(shape.length, block_length) * std::min(shape.inner, kTileColumns) / 2;
  ParallelItems(int64_t{shape.outer} * blocks * tiles, cost, [&](int begin, int end) {
    for (int item = begin; item < end; ++item) {
      const int column = item % tiles * kTileColumns;
      const ptrdiff_t target_row = item / tiles;
      const ptrdiff_t row = target_row % blocks * block_length;
      const float* block = x + (((target_row / blocks * shape.length) + row) * shape.inner) + column;
      reduce_block(block, std::min<int>(block_length, shape.length - row), shape.inner,
                   std::min(kTileColumns, shape.inner - column), y + (target_row * shape.inner) + column);
    }
  });
}

// Calls visit(lane, first) for each of the outer * inner lanes along the axis, with the index of its first element.
void ForEachLane(AxisSplit shape, FunctionRef<void(int, ptrdiff_t)> visit) {
  ParallelItems(int64_t{shape.outer} * shape.inner, int64_t{4} * shape.length, [&](int begin, int end) {
    for (int lane = begin; lane < end; ++lane) {
      visit(lane, (ptrdiff_t{lane / shape.inner} * shape.length * shape.inner) + (lane % shape.inner));
    }
  });
}

int64_t IntegerIdentity(Reducer reducer, DataType type) {
  if (reducer == Reducer::kSum || reducer == Reducer::kProduct) return reducer == Reducer::kSum ? 0 : 1;
  return VisitType(type, [&]<typename T>(T) -> int64_t {
    if constexpr (std::is_integral_v<T>) {
      return reducer == Reducer::kMax ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    }
    return 0;
  });
}

void ReduceIntegers(Reducer reducer, DataType type, AxisSplit shape, const std::byte* x, std::byte* y) {
  constexpr Function kFunctions[] = {Function::kAdd, Function::kMultiply, Function::kMaximum, Function::kMinimum};
  const Function function = kFunctions[static_cast<int>(reducer)];
  const int64_t identity = IntegerIdentity(reducer, type);
  ForEachLane(shape, [&](int lane, ptrdiff_t first) {
    int64_t result = identity;
    for (ptrdiff_t i = 0; i < shape.length; ++i) {
      result = ApplyToIntegers(function, result, ReadInteger(type, x, first + (i * shape.inner)));
    }
    WriteInteger(type, y, lane, result);
  });
}

// An integer that orders as the element does, with NaN last and both zeros alike.
int64_t RankOf(DataType type, const std::byte* x, ptrdiff_t index) {
  if (type != DataType::kFloat32) return ReadInteger(type, x, index);
  const float value = reinterpret_cast<const float*>(x)[index];
  if (std::isnan(value)) return INT64_MAX;
  const int64_t magnitude = std::bit_cast<int32_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

}  // namespace

int64_t ReduceWorkspaceBytes(DataType type, AxisSplit shape) {
  int64_t rows = 0;
  while (type == DataType::kFloat32 && BlockCount(shape) > 1) rows += shape.length = BlockCount(shape);
  return rows * shape.outer * shape.inner * int64_t{sizeof(float)};
}

void Reduce(Reducer reducer, DataType type, AxisSplit shape, const std::byte* x, std::byte* y, std::byte* workspace) {
  if (type != DataType::kFloat32) {
    ReduceIntegers(reducer, type, shape, x, y);
    return;
  }
  const auto* level = reinterpret_cast<const float*>(x);
  auto* next = reinterpret_cast<float*>(workspace);
  while (BlockCount(shape) > 1) {
    ReduceLevel(reducer, shape, level, next);
    shape.length = BlockCount(shape);
    level = next;
    next += ptrdiff_t{shape.outer} * shape.length * shape.inner;
  }
  ReduceLevel(reducer, shape, level, reinterpret_cast<float*>(y));
}

void CumulativeSum(DataType type, AxisSplit shape, const std::byte* x, std::byte* y) {
  ForEachLane(shape, [&](int /*lane*/, ptrdiff_t first) {
    double real = 0;
    int64_t integer = 0;
    for (ptrdiff_t i = 0; i < shape.length; ++i) {
      const ptrdiff_t index = first + (i * shape.inner);
      if (type == DataType::kFloat32) {
        real += reinterpret_cast<const float*>(x)[index];
        reinterpret_cast<float*>(y)[index] = static_cast<float>(real);
      } else {
        integer = ApplyToIntegers(Function::kAdd, integer, ReadInteger(type, x, index));
        WriteInteger(type, y, index, integer);
      }
    }
  });
}

void TopPositions(DataType type, Rows rows, int k, bool largest, const std::byte* x, int64_t* positions) {
  ForEachLane({.outer = rows.count, .length = rows.width}, [&](int row, ptrdiff_t first) {
    const auto is_better = [&](int64_t a, int64_t b) {
      const int64_t rank_a = RankOf(type, x, first + static_cast<ptrdiff_t>(a));
      const int64_t rank_b = RankOf(type, x, first + static_cast<ptrdiff_t>(b));
      return rank_a == rank_b ? a < b : (rank_a > rank_b) == largest;
    };
    // A heap of the best so far, with the worst of them on top.
    int64_t* best = positions + (ptrdiff_t{row} * k);
    for (int position = 0; position < rows.width; ++position) {
      if (position >= k) {
        if (!is_better(position, best[0])) continue;
        std::pop_heap(best, best + k, is_better);
      }
      const int last = std::min(position, k - 1);
      best[last] = position;
      std::push_heap(best, best + last + 1, is_better);
    }
    std::sort_heap(best, best + k, is_better);
  });
}

}  // namespace ontrain::kernels
