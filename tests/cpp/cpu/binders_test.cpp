#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "base/error.h"
#include "cpu/kernel.h"

// What binders add to their kernels: placing pieces, accumulating, and checking indices.
namespace ontrain::cpu {
namespace {

using Floats = std::vector<float>;
using Ints = std::vector<int64_t>;

// The last tensor is the output.
template <Op kOp>
void RunBinder(Attributes attributes, const std::vector<Tensor>& tensors, Write write = Write::kOverwrite,
               bool reset = false) {
  Instruction instruction = {.op = kOp, .attributes = std::move(attributes), .write = write};
  std::vector<std::byte*> buffers;
  for (const Tensor& tensor : tensors) {
    const View view = {static_cast<int>(buffers.size()), tensor.type(), 0, tensor.shape(),
                       ContiguousStrides(tensor.shape())};
    (&tensor == &tensors.back() ? instruction.outputs : instruction.inputs).push_back(view);
    buffers.push_back(tensor.data<std::byte>());
  }
  Bind<kOp>(instruction).run({.buffers = buffers, .reset_accumulators = reset});
}

TEST(Binders, AssembleAddsOverlappingAndReversedPieces) {
  const Tensor y = Tensor::FromInts({2, 3}, {9, 9, 9, 9, 9, 9});
  const Assembly assembly = {{{{0, 2}, {1, -2}}, {{0, 0}, {1, 1}}, {{1, 0}, {INT64_MAX, 1}}}};
  RunBinder<Op::kAssemble>(assembly, {Tensor::FromInts({2, 2}, {1, 2, 3, 4}), Tensor::FromInts({0, 3}, {}),
                                      Tensor::FromInts({1, 2}, {10, 20}), y});
  EXPECT_EQ(y.ToInts(), (Ints{2, 0, 1, 14, 20, 3}));
}

TEST(Binders, ScatterAddAccumulatesUnlessReset) {
  const Tensor y = Tensor::FromFloats({3}, {9, 9, 9});
  const std::vector<Tensor> tensors = {Tensor::FromFloats({3}, {1, 2, 3}), Tensor::FromInts({3}, {2, 0, -1}), y};
  RunBinder<Op::kScatterAdd>(Axis{0}, tensors, Write::kAddUnlessReset, true);
  EXPECT_EQ(y.ToFloats(), (Floats{2, 0, 4}));
  RunBinder<Op::kScatterAdd>(Axis{0}, tensors, Write::kAddUnlessReset, false);
  EXPECT_EQ(y.ToFloats(), (Floats{4, 0, 8}));
}

TEST(Binders, RefuseBadIndicesBeforeWriting) {
  const Tensor x = Tensor::FromFloats({2}, {1, 2});
  const Tensor y = Tensor::FromFloats({2}, {9, 9});
  for (const int64_t bad : {int64_t{2}, int64_t{-3}, int64_t{1} << 32}) {
    const Tensor indices = Tensor::FromInts({2}, {0, bad});
    EXPECT_THROW(RunBinder<Op::kGather>(Axis{0}, {x, indices, y}), Error);
    EXPECT_THROW(RunBinder<Op::kScatterAdd>(Axis{0}, {x, indices, y}), Error);
    EXPECT_THROW(RunBinder<Op::kScatter>(ScatterMode::kReplace, {x, indices, x, y}), Error);
    EXPECT_EQ(y.ToFloats(), (Floats{9, 9}));
  }
}

TEST(Binders, CheckIndicesWrapsOrNamesTheCulprit) {
  const std::vector<Tensor> tensors = {Tensor::FromInts({2}, {4, -1}), Tensor::FromInts({2}, {9, 9})};
  RunBinder<Op::kCheckIndices>(IndexRange{5, true, "index"}, tensors);
  EXPECT_EQ(tensors[1].ToInts(), (Ints{4, 4}));
  EXPECT_THAT([&] { RunBinder<Op::kCheckIndices>(IndexRange{5, false, "label"}, tensors); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("label -1 at position 1")));
}

}  // namespace
}  // namespace ontrain::cpu
