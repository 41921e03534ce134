// A model from its bytes through compilation to one step, with feeds made up from its inputs.
#include <functional>
#include <utility>

#include "base/function_ref.h"
#include "base/parallel.h"
#include "formats/onnx_io.h"
#include "reader_checks.h"
#include "training/inspect.h"
#include "training/training_session.h"

namespace ontrain::fuzz {
namespace {

// Refusing is always allowed.
void Attempt(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

Tensor MadeUp(DataType type, const Shape& shape) {
  const Tensor tensor(type, shape);
  VisitType(type, [&]<typename T>(T) {
    int count = 0;
    for (T& value : tensor.values<T>()) value = static_cast<T>(type == DataType::kBool ? 1 : ++count % 3);
  });
  return tensor;
}

Feeds FeedsFor(const onnx::Graph& graph) {
  Feeds feeds;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (graph.FindInitializer(input.name) != nullptr || input.name.starts_with("past")) continue;
    Shape shape;
    for (const onnx::Dimension& dim : input.dims.value_or(std::vector<onnx::Dimension>())) {
      shape.push_back(dim.size < 0 ? 2 : dim.size);
    }
    feeds.push_back({input.name, MadeUp(CoreTypeOf(input.type).value_or(DataType::kFloat32), shape)});
  }
  return feeds;
}

// This reaches the gradients of a model without weights too.
void DifferentiateInputs(TrainingSession& session, const Feeds& feeds) {
  const auto is_float = [](const NamedTensor& named) { return named.tensor.type() == DataType::kFloat32; };
  std::vector<NamedTensor> gradients = session.Forward(feeds);
  std::erase_if(gradients, std::not_fn(is_float));
  Names inputs;
  for (const NamedTensor& feed : feeds) {
    if (is_float(feed)) inputs.push_back(feed.name);
  }
  session.Backward(gradients, inputs);
}

void Train(ByteSpan file) {
  onnx::Model model = onnx::ReadModel(file);
  Attempt([&] { Inspect(model); });
  const Feeds feeds = FeedsFor(model.graph);
  TrainingSession session(std::move(model), {.losses = {{.type = LossType::kOutput}}, .seed = 0});
  if (session.GetParametersSize() > 0) {
    Attempt([&] { session.Step(feeds); });
  } else {
    Attempt([&] { DifferentiateInputs(session, feeds); });
  }
  Attempt([&] { session.Predict(feeds); });
  session.ExportModelForInferencing().ReadAll();
}

}  // namespace
}  // namespace ontrain::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ontrain;
  SetMemoryLimit(fuzz::kMemoryLimit / 4);
  // The first loop allocates the thread's scratch space, which then stays.
  ParallelFor(1, [](int64_t) {});
  const int64_t before = BufferBytes();
  fuzz::Attempt([&] { fuzz::Train(std::as_bytes(std::span(data, size))); });
  fuzz::Require(BufferBytes() == before, "nothing is left allocated");
  return 0;
}
