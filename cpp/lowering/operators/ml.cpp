#include "lowering/operators/common.h"

// The operators of ai.onnx.ml that learn nothing. Those that do are rewritten: see onnx/ml_operators.h.
namespace ontrain::lowering {
namespace {

void LowerArrayFeatureExtractor(Call& call) {
  const Value x = call.Input(0);
  const Value indices = CheckIndices(Reshape(call.Input(1), {call.Input(1).size()}), {x.dim(-1), false, "index"});
  call.Return(Gather(x.rank() == 1 ? Unsqueeze(x, 0) : x, indices, -1));
}

void LowerNormalizer(Call& call) {
  const Value x = ToFloat(call.Input(0));
  const std::string_view kind = call.String("norm", "MAX");
  // Classifiers end so. As one softmax, their result shows a loss the logits behind it.
  if (kind == "L1" && x.node().op == Op::kSoftmax) {
    call.Return(x);
  } else if (kind == "L1" && FunctionOf(x) == Function::kSigmoid) {
    call.Return(Softmax(-Softplus(-x.node().inputs[0]), -1));
  } else {
    const Value norm = kind == "MAX"  ? Reduce(Reducer::kMax, x, {-1}, true)
                       : kind == "L1" ? Sum(Abs(x), {-1}, true)
                                      : RootOfNorm(Sum(x * x, {-1}, true), 2);
    call.Return(x / OneIfZero(norm));
  }
}

void LowerScaler(Call& call) {
  const Value x = ToFloat(call.Input(0));
  const auto list = [&](std::string_view name) {
    const std::vector<float>& numbers = call.Require(name, onnx::AttributeType::kFloats).floats;
    return BroadcastTo(call.graph().Constant(Tensor::FromFloats({std::ssize(numbers)}, numbers)), x.shape());
  };
  call.Return((x - list("offset")) * list("scale"));
}

constexpr Operator kRows[] = {
    Is(Kind::kLookup, {"ArrayFeatureExtractor", 1, "gn", "", LowerArrayFeatureExtractor, onnx::kMlDomain}),
    Is(Kind::kNormalization, {"Normalizer", 1, "g", "norm=MAX|L1|L2", LowerNormalizer, onnx::kMlDomain}),
    {"Scaler", 1, "g", "offset scale", LowerScaler, onnx::kMlDomain},
};

}  // namespace

Family MlOperators() { return kRows; }

}  // namespace ontrain::lowering
