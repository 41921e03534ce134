#include "base/random.h"

#include <gtest/gtest.h>

namespace ontrain {
namespace {

// The published first outputs of SplitMix64 from seed 0. Saved runs resume on these.
TEST(Random, FollowsSplitMix64) {
  EXPECT_EQ(MixKey(0, 0), 0xe220a8397b1dcdafULL);
  EXPECT_EQ(MixKey(0, 1), 0x6e789e6aa1b965f4ULL);
  EXPECT_EQ(MixKey(0, 2), 0x06c45d188009454fULL);
}

}  // namespace
}  // namespace ontrain
