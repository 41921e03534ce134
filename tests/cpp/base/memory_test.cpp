#include "base/memory.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/tensor.h"

namespace ontrain {
namespace {

TEST(Buffer, CountsWhatItHoldsUntilTheLastCopyOfATensorGoes) {
  const int64_t before = BufferBytes();
  {
    const Tensor tensor(DataType::kInt64, {10, 10});
    const Tensor shared = tensor.Reshaped({100});
    EXPECT_EQ(BufferBytes(), before + 800);
  }
  EXPECT_EQ(BufferBytes(), before);
}

TEST(Buffer, NamesTheBytesThatPassTheLimit) {
  SetMemoryLimit(BufferBytes() + 1000);
  EXPECT_THAT([] { const Buffer buffer(1001, "a test"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("1001 bytes are needed for a test")));
  EXPECT_NO_THROW(Buffer(1000));
  SetMemoryLimit(limits::kHeapBytes);
}

}  // namespace
}  // namespace ontrain
