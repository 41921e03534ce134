#include "base/shape.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace ontrain {
namespace {

TEST(Shape, CountsElementsWithoutOverflow) {
  EXPECT_EQ(ElementCount({}), 1);
  EXPECT_EQ(ElementCount({2, 0, 3}), 0);
  EXPECT_THROW(ElementCount({-1}), Error);
  EXPECT_THROW(ElementCount({65536, 65536}), Error);
  EXPECT_THROW(ElementCount({0, INT64_MAX, INT64_MAX}), Error);
}

TEST(Shape, BroadcastsAsNumpyDoes) {
  EXPECT_EQ(BroadcastShapes({2, 1, 4}, {3, 1}), (Shape{2, 3, 4}));
  EXPECT_EQ(BroadcastShapes({1}, {0}), Shape{0});
  EXPECT_THROW(BroadcastShapes({2}, {3}), Error);
}

TEST(Shape, ReshapesStridedViewsOnlyWhereTheOrderIsKept) {
  // A [2, 3, 4] tensor with its last two axes swapped.
  const Shape shape = {2, 4, 3};
  const Shape strides = {12, 1, 4};
  EXPECT_EQ(ReshapedStrides(shape, strides, {2, 2, 2, 3}), (Shape{12, 2, 1, 4}));
  EXPECT_EQ(ReshapedStrides(shape, strides, {2, 12}), std::nullopt);
  EXPECT_EQ(ReshapedStrides({2, 3, 4}, {0, 0, 1}, {6, 4}), (Shape{0, 1}));
  EXPECT_EQ(ReshapedStrides({2, 3}, {-3, -1}, {6}), Shape{-1});
}

}  // namespace
}  // namespace ontrain
