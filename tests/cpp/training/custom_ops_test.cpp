#include "lowering/custom_ops.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "training/training_session.h"

// The very source that is compiled to a .wasm library.
#include "../../../wasm/custom/example.cpp"  // NOLINT(bugprone-suspicious-include)

namespace ontrain {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::vector<float> kValues = {1.1, 2.2, 3.3, 4.4, 5.5, 6.6, 7.7, 8.8, 9.9, 10, 11.1, 12.2, 13.3, 14.4, 15.5};

// ONNX Runtime's example, with its second input as a weight. Like the original, it imports no opset for its domain.
onnx::Model Example() {
  onnx::Model model = {.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.nodes = {
      {.op_type = "CustomOpOne", .inputs = {"x", "w"}, .outputs = {"sum"}, .domain = "test.customop"},
      {.op_type = "CustomOpTwo", .inputs = {"sum"}, .outputs = {"rounded"}, .domain = "test.customop"},
  };
  model.graph.initializers = {StoredTensor::From("w", Tensor::FromFloats({3, 5}, {kValues.rbegin(), kValues.rend()}))};
  model.graph.inputs = {{"x", StoredType::kFloat32}};
  model.graph.outputs = {{"sum", StoredType::kFloat32}, {"rounded", StoredType::kInt32}};
  return model;
}

std::vector<CustomOp> ExampleOps() { return CustomOpsOf(RegisterCustomOps(), "example"); }

TEST(CustomOps, RunAndTrainFromALinkedLibrary) {
  TrainingSession session(Example(), {.registry = lowering::RegistryWith(ExampleOps())});
  const Feeds feeds = {{"x", Tensor::FromFloats({3, 5}, kValues)}};
  EXPECT_THAT(session.Predict(feeds)[1].tensor.ToInts(),
              testing::ElementsAre(17, 17, 17, 17, 17, 17, 18, 18, 18, 17, 17, 17, 17, 17, 17));
  session.Forward(feeds);
  session.Backward({{"sum", feeds[0].tensor}});
  EXPECT_EQ(session.GetGradient("w").ToFloats(), kValues);
  EXPECT_THAT([&] { session.Predict({{"x", Tensor::FromFloats({1}, {1})}}); },
              ThrowsMessage<Error>(testing::AllOf(HasSubstr("test.customop::CustomOpOne"), HasSubstr("equally many"))));
}

TEST(CustomOps, RefuseOtherVersionsAndRepeatedNames) {
  OntrainLibrary library = *RegisterCustomOps();
  library.version = 2;
  EXPECT_THAT([&] { CustomOpsOf(&library, "newer"); },
              ThrowsMessage<Error>(HasSubstr("newer was built for version 2")));
  std::vector<CustomOp> ops = ExampleOps();
  ops.push_back(ops[1]);
  EXPECT_THAT([&] { lowering::RegistryWith(ops); }, ThrowsMessage<Error>(HasSubstr("CustomOpTwo is registered twice")));
}

}  // namespace
}  // namespace ontrain
