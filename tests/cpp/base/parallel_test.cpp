#include "base/parallel.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>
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

TEST(Parallel, OthersTakeOverTheTasksOfAThreadThatIsHeldUp) {
  SetThreadCount(2);
  constexpr int kTasks = 100;
  for (const int slow : {0, kTasks / 2, kTasks - 1}) {
    std::atomic<int> finished = 0;
    ParallelFor(kTasks, [&](int64_t task) {
      while (task == slow && finished < kTasks - 1) std::this_thread::yield();
      ++finished;
    });
    EXPECT_EQ(finished, kTasks);
  }
  SetThreadCount(1);
}

TEST(Parallel, AThreadThatComesLateNeverRunsATaskOfAnEndedLoop) {
  SetThreadCount(5);
  for (int loop = 0; loop < 20'000; ++loop) {
    std::vector<int> visits(2 + (loop % 9));
    ParallelFor(std::ssize(visits), [&visits, loop](int64_t task) { visits[task] += loop; });
    ASSERT_THAT(visits, testing::Each(loop));
  }
  SetThreadCount(1);
}

}  // namespace
}  // namespace ontrain
