#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/function_ref.h"
#include "base/limits.h"
#include "support.h"

namespace {

// The allocations that will still succeed before one fails; negative for all.
int64_t allocations_left = -1;

void* Allocate(size_t size, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) {
  const bool fails = allocations_left == 0;
  if (allocations_left >= 0) --allocations_left;
  if (fails) return nullptr;
  void* block = nullptr;
  return posix_memalign(&block, std::max(static_cast<size_t>(alignment), sizeof(void*)), size) == 0 ? block : nullptr;
}

void* OrThrow(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

// NOLINTBEGIN: this is the allocator.
void* operator new(size_t size) { return OrThrow(Allocate(size)); }
void* operator new(size_t size, std::align_val_t alignment) { return OrThrow(Allocate(size, alignment)); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return Allocate(size); }
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return Allocate(size, alignment);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t) noexcept { std::free(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { std::free(block); }
// NOLINTEND

namespace ontrain::test {
namespace {

// Runs `call` with its first allocation failing, then a later one, and so on until it succeeds. `check` follows each
// failure. Gives their number.
int FailAllocations(FunctionRef<void()> call, FunctionRef<void()> check, int stride = 1) {
  for (int failures = 0;; ++failures) {
    allocations_left = int64_t{failures} * stride;
    try {
      call();
      allocations_left = -1;
      return failures;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory) << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_EQ(allocations_left, -1);
    }
    check();
    if (testing::Test::HasFailure()) return failures;
  }
}

class OutOfMemory : public testing::Test {
 protected:
  void ExpectNoChange() const { EXPECT_EQ(Saved(session_), before_); }
  void TearDown() override { SetMemoryLimit(limits::kHeapBytes); }

  Feeds batch_ = Batch({4, 2, 6, 6});
  TrainingSession session_{kBatchNorm, Classifying()};
  // Never fails.
  TrainingSession twin_{kBatchNorm, Classifying()};
  std::vector<std::byte> before_ = Saved(session_);
};

TEST_F(OutOfMemory, AtAnyAllocationOfAStepLosesNothing) {
  const std::vector<Feeds> group = {batch_, batch_};
  const auto step = [&] { session_.Step(group); };
  const auto unchanged = [&] { ExpectNoChange(); };
  // Compiling changes no state, and has thousands of allocations.
  EXPECT_GT(FailAllocations([&] { session_.CountTargets(batch_); }, unchanged, 17), 20);
  // The first step allocates the gradients and the moments.
  for (int i = 0; i < 2; ++i) {
    EXPECT_GT(FailAllocations(step, unchanged), 20);
    twin_.Step(group);
    before_ = Saved(twin_);
    ExpectNoChange();
  }
}

TEST_F(OutOfMemory, WhileAccumulatingKeepsTheGradientsOrRefusesThem) {
  session_.TrainStep(batch_);
  const Tensor gradient = session_.GetGradient("conv.weight");
  before_ = Saved(session_);
  int refusals = 0;
  const auto check = [&] {
    ExpectNoChange();
    try {
      EXPECT_EQ(session_.GetGradient("conv.weight"), gradient);
    } catch (const Error&) {
      EXPECT_THAT([&] { session_.OptimizerStep(); }, Fails(ErrorCode::kInvalidArgument, "lazyResetGrad"));
      ++refusals;
      // Back to the same start.
      session_.Restore(*CheckpointState::LoadCheckpointFromBuffer(Saved(twin_)));
      session_.TrainStep(batch_);
    }
  };
  FailAllocations([&] { session_.Step(batch_); }, check);
  EXPECT_GT(refusals, 0);
  twin_.TrainStep(batch_);
  twin_.Step(batch_);
  EXPECT_EQ(Saved(session_), Saved(twin_));
}

TEST_F(OutOfMemory, InTheOtherCallsChangesNothing) {
  const auto unchanged = [&] { ExpectNoChange(); };
  twin_.Step(batch_);
  const auto saved = CheckpointState::LoadCheckpointFromBuffer(Saved(twin_));
  const auto create = [&] { const TrainingSession other(kBatchNorm, {.checkpoint_state = saved}); };
  FailAllocations(
      create, [&] { EXPECT_EQ(saved->SaveCheckpointToBuffer({.include_optimizer_state = true}), Saved(twin_)); }, 29);
  FailAllocations([&] { session_.Restore(*saved); }, unchanged);
  before_ = Saved(twin_);
  ExpectNoChange();

  session_.CountTargets(batch_);
  FailAllocations([&] { session_.TrainStep(batch_); }, unchanged);
  before_ = Saved(session_);
  FailAllocations([&] { session_.OptimizerStep(); }, unchanged);
  twin_.Step(batch_);
  before_ = Saved(twin_);
  ExpectNoChange();
  FailAllocations([&] { session_.checkpoint_state()->KeepBestWeights(); }, unchanged);
}

// The activations fit, and then the moments do not.
TEST_F(OutOfMemory, LeavesRoomForASmallerBatch) {
  TrainingSession session(kMlp, Classifying());
  const Feeds large = Batch({64, 20});
  const Feeds small = Batch({2, 20});
  session.TrainStep(large);
  session.LazyResetGrad();
  SetMemoryLimit(BufferBytes() + (session.GetParametersSize() * 4));
  EXPECT_THAT([&] { session.Step(large); }, Fails(ErrorCode::kOutOfMemory, "smaller batch"));
  EXPECT_NO_THROW(session.Step(small));
}

}  // namespace
}  // namespace ontrain::test
