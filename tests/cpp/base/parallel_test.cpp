#include "base/parallel.h"

#include <gmock/gmock.h>

#include <vector>

namespace ontrain {
namespace {

TEST(Parallel, RunsEachTaskOnceAlsoInNestedLoops) {
  for (const int threads : {3, 1}) {
    SetThreadCount(threads);
    std::vector<int> visits(1000);
    ParallelRanges(100, 7, [&](int64_t begin, int64_t end) {
      const std::byte* scratch = ThreadScratch();
      ParallelFor((end - begin) * 10,
                  [&](int64_t i) { visits[(begin * 10) + i] += ThreadScratch() == scratch ? 1 : 2; });
    });
    EXPECT_THAT(visits, testing::Each(1));
  }
}

}  // namespace
}  // namespace ontrain
