#include <gmock/gmock.h>

#include "base/error.h"
#include "harness.h"

namespace ontrain {
namespace {

using Values = std::vector<Value>;

Value Linear(Value x, Value weight, Value bias) { return MatMul(x, SwapAxes(weight, 0, 1)) + bias; }

// As ONNX has it, channels first.
Value SameConv(Value x, Value filter) {
  const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}};
  return ChannelsFirst(Conv(ChannelsLast(x), filter, Value(), window, 1, {x.dim(2), x.dim(3)}));
}

TEST(Passes, ALinearLayerWithItsActivationIsOneKernel) {
  Harness layer({{2, 3, 5}, {4, 5}, {4}}, [](const Values& p) { return Relu(Linear(p[0], p[1], p[2])); });
  EXPECT_EQ(layer.plan().backward_begin, 1);
  // Only the bias's gradient takes a detour.
  EXPECT_EQ(layer.Count(Op::kStore), 1);
  layer.ExpectExactGradients();
}

TEST(Passes, AProductThatIsReadTwiceStaysWhole) {
  Harness layer({{3, 5}, {5, 4}, {4}}, [](const Values& p) {
    const Value product = MatMul(p[0], p[1]);
    return Relu(product + p[2]) * product;
  });
  EXPECT_EQ(layer.Count(Op::kMatMul), 3);
  layer.ExpectExactGradients();
}

TEST(Passes, AConvolutionalNetworkStaysChannelsLast) {
  Harness net({{2, 2, 4, 4}, {3, 2, 3, 3}, {3}, {3}, {3, 3, 3, 3}}, [](const Values& p) {
    const Value hidden = Tanh(SameConv(p[0], p[1]) * 0.5);
    const Value normed = ChannelsFirst(BatchNorm(ChannelsLast(hidden), p[2], p[3], 1e-5F).y);
    return Mean(SameConv(Sigmoid(normed), p[4]) + hidden, {2, 3}, false);
  });
  // The input is turned channels-last, and the mean's gradient is spread out.
  EXPECT_EQ(net.Count(Function::kCast), 2);
  net.ExpectExactGradients();
}

TEST(Passes, AClampJoinsABatchNormInBothHalves) {
  Harness net({{6, 3}, {3}, {3}}, [](const Values& p) { return Relu(BatchNorm(p[0], p[1], p[2], 1e-5F).y); });
  EXPECT_EQ(net.Count(Op::kElementwise), 0);
  net.ExpectExactGradients();
}

TEST(Passes, AClampBeforeAMaxPoolMasksThePooledGradient) {
  Harness net({{2, 3, 5, 5}}, [](const Values& p) {
    const Window window{{3, 3}, {2, 2}, {1, 1}, {0, 0}};
    return MaxPool(ChannelsLast(Clamp(ChannelsFirst(p[0]), {0.75F, 0.9F})), window, {1, 2}).values;
  });
  const Instruction& first = net.plan().instructions[net.plan().backward_begin];
  EXPECT_EQ(first.op, Op::kElementwise);
  EXPECT_EQ(first.outputs[0].size(), 2 * 2 * 5);
  net.ExpectExactGradients();
}

TEST(Passes, ATiedEmbeddingNeedsNoTableSizedTemporary) {
  const auto body = [](const Values& p) {
    return MatMul(Tanh(Gather(p[0], p[0].graph().Ints({3, 1, 3}), 0)), SwapAxes(p[0], 0, 1));
  };
  EXPECT_LT(Harness({{1000, 64}}, body).plan().arena_bytes, 1000 * 64);
  Harness({{5, 4}}, body).ExpectExactGradients();
}

TEST(Passes, GradientsAddUpUntilTheyAreReset) {
  Harness net({{3, 3}}, [](const Values& p) { return MatMul(p[0], p[0]) + p[0] + p[0]; });
  net.ExpectExactGradients();
  net.Run();
  std::vector<float> doubled = net.gradients[0].ToFloats();
  for (float& value : doubled) value *= 2;
  net.Run(false);
  EXPECT_THAT(net.gradients[0].ToFloats(), testing::Pointwise(testing::FloatNear(1e-5F), doubled));
}

TEST(Passes, TheGradientsOfASplitAreAssembledOnce) {
  Harness net({{2, 6}}, [](const Values& p) {
    const Value x = Tanh(p[0]);
    return Slice(x, 1, 0, 2) * Slice(x, 1, 2, 2) * Slice(x, 1, 4, 2);
  });
  EXPECT_EQ(net.Count(Op::kAssemble), 1);
  net.ExpectExactGradients();
}

TEST(Passes, OverlappingAndReversedSlicesAddUp) {
  Harness({{3, 6}}, [](const Values& p) {
    return Slice(p[0], 1, 0, 3) * Slice(p[0], 1, 2, 3) * Slice(Flip(p[0], 0), 1, 5, 3, -2);
  }).ExpectExactGradients();
}

TEST(Passes, AnElementwiseChainDoesNotFuseAcrossATranspose) {
  Harness({{4, 4}}, [](const Values& p) {
    const Value x = Exp(p[0]);
    return Tanh(x * SwapAxes(x, 0, 1));
  }).ExpectExactGradients();
}

// A session runs the forward half without accumulators, and a fused loss computes gradients there.
TEST(Passes, AGradientFromTheForwardHalfIsStoredInTheBackwardHalf) {
  Graph graph(cpu::RunInstruction);
  const Value weight = graph.Input(0, DataType::kFloat32, {3, 3});
  const Plan plan = Compile(graph, {.seeds = {{weight, MatMul(weight, weight)}}, .accumulators = {{weight, 1}}});
  ASSERT_EQ(plan.instructions.size(), 2);
  EXPECT_EQ(plan.backward_begin, 1);
  EXPECT_EQ(plan.instructions[0].write, Write::kOverwrite);
  EXPECT_EQ(plan.instructions[1].write, Write::kAddUnlessReset);
}

TEST(Passes, NoGradientPassesADetachedValue) {
  Harness net({{3}, {3}}, [](const Values& p) { return p[0] * Detach(p[1]); });
  EXPECT_THAT(net.plan().accumulated_slots, testing::ElementsAre(1));
}

Value DeepResidualNetwork(const Values& p) {
  Value x = p[0];
  for (int layer = 0; layer < 24; ++layer) {
    const Value hidden = MatMul(LayerNorm(x, Value(), Value(), 1e-5F, true), p[1]);
    x = x + (MatMul(Apply(Function::kGelu, {hidden}), p[2]) * 0.01);
  }
  return x;
}

TEST(Passes, RecomputingHalvesTheArenaAndKeepsEveryBit) {
  const std::vector<Shape> shapes = {{16, 48}, {48, 192}, {192, 48}};
  Harness kept(shapes, DeepResidualNetwork);
  Harness recomputed(shapes, DeepResidualNetwork, true);
  EXPECT_LT(2 * recomputed.plan().arena_bytes, kept.plan().arena_bytes);
  EXPECT_EQ(recomputed.Run(), kept.Run());
  EXPECT_EQ(recomputed.gradients, kept.gradients);
}

TEST(Passes, RecomputingKeepsOneValueForEachBlockOfATransformer) {
  constexpr int64_t kRows = 32;
  constexpr int64_t kWidth = 160;
  const auto arena_bytes = [&](int blocks) {
    const auto body = [&](const Values& p) {
      Value x = p[0];
      for (int block = 0; block < blocks; ++block) {
        const Value normed = LayerNorm(x, Value(), Value(), 1e-5F, true);
        x = x + MatMul(Tanh(MatMul(normed, p[1])) * MatMul(normed, p[2]), p[3]);
      }
      return x;
    };
    const Shape square = {kWidth, kWidth};
    return Harness({{kRows, kWidth}, square, square, square}, body, true).plan().arena_bytes;
  };
  EXPECT_LT(arena_bytes(40) - arena_bytes(20), 22 * kRows * kWidth * 4);
}

TEST(Passes, DequantisedWeightsAreNotKeptForTheBackwardHalf) {
  constexpr int64_t kWidth = 128;
  const Harness net({{1, kWidth}}, [](const Values& p) {
    Value x = p[0];
    for (int layer = 0; layer < 8; ++layer) {
      const Value weights = x.graph().Constant(Tensor::Zeros(DataType::kInt8, {kWidth, kWidth}));
      x = MatMul(x, Cast(weights, DataType::kFloat32) * 0.1);
    }
    return x;
  });
  EXPECT_LT(net.plan().arena_bytes, 2 * kWidth * kWidth * 4);
}

TEST(Passes, EveryNodeWithoutAGradientIsNamed) {
  const auto body = [](const Values& p) {
    Value x = p[0];
    for (const char* name : {"first", "second"}) {
      x.graph().BeginOrigin(name);
      x = Apply(Function::kGeluGradient, {x, x});
    }
    return x;
  };
  EXPECT_THAT([&] { const Harness net({{2}}, body); },
              testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr("first"), testing::HasSubstr("second"))));
}

}  // namespace
}  // namespace ontrain
