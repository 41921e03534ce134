#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "training/training_session.h"

namespace ontrain::test {

// [n, 20] to 5 classes.
inline const std::string kMlp = "tests/fixtures/basic/mlp.onnx";
// [n, 2, 6, 6] to 3 classes, with two BatchNorm layers and Dropout.
inline const std::string kBatchNorm = "tests/fixtures/basic/batchnorm-dropout.onnx";

inline Tensor Random(const Shape& shape, uint64_t seed = 1) {
  Tensor tensor(DataType::kFloat32, shape);
  uint64_t counter = 0;
  for (float& value : tensor.values<float>()) value = (2 * RandomUniform(seed, counter++)) - 1;
  return tensor;
}

inline Feeds Batch(const Shape& shape, uint64_t seed = 1) {
  std::vector<int64_t> labels = Iota(shape[0]);
  for (int64_t& label : labels) label %= 3;
  return {{"input", Random(shape, seed)}, {"labels", Tensor::FromInts({shape[0]}, labels)}};
}

inline TrainingOptions Classifying() { return {.losses = {{}}, .seed = 1}; }

inline std::vector<std::byte> Saved(const TrainingSession& session) {
  return session.checkpoint_state()->SaveCheckpointToBuffer({.include_optimizer_state = true});
}

// The first input and the last node's output are the model's.
inline onnx::Model ModelOf(std::vector<onnx::Node> nodes, const std::vector<NamedTensor>& initializers) {
  onnx::Model model = {.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.inputs = {{"input", StoredType::kFloat32}};
  model.graph.outputs = {{nodes.back().outputs[0], StoredType::kFloat32}};
  model.graph.nodes = std::move(nodes);
  for (const auto& [name, tensor] : initializers) model.graph.initializers.push_back(StoredTensor::From(name, tensor));
  return model;
}

inline Names TrainableNames(const std::vector<ParameterInfo>& parameters) {
  Names names;
  for (const ParameterInfo& parameter : parameters) {
    if (parameter.trainable) names.push_back(parameter.name);
  }
  return names;
}

inline auto Fails(ErrorCode code, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code), testing::Property(&Error::what, testing::HasSubstr(text))));
}

inline auto IsNear(const Tensor& expected, float tolerance = 1e-5F) {
  return testing::ResultOf([](const Tensor& tensor) { return tensor.ToFloats(); },
                           testing::Pointwise(testing::FloatNear(tolerance), expected.ToFloats()));
}

}  // namespace ontrain::test
