#include "graph/primitives.h"

namespace ontrain {

const char* NameOf(Op op) {
  static constexpr std::array kNames = {"Input",
                                        "Constant",
                                        "Reshape",
                                        "Transpose",
                                        "Broadcast",
                                        "Slice",
                                        "Detach",
                                        "Elementwise",
                                        "Assemble",
                                        "Store",
                                        "Reduce",
                                        "CumulativeSum",
                                        "TopPositions",
                                        "Gather",
                                        "ScatterAdd",
                                        "Scatter",
                                        "CheckIndices",
                                        "RandomMask",
                                        "MatMul",
                                        "QuantizedMatMul",
                                        "Conv",
                                        "ConvInputGradient",
                                        "ConvFilterGradient",
                                        "MaxPool",
                                        "MaxPoolGradient",
                                        "SumPool",
                                        "SumPoolGradient",
                                        "Softmax",
                                        "LogSoftmax",
                                        "SoftmaxGradient",
                                        "CrossEntropy",
                                        "LayerNorm",
                                        "LayerNormGradient",
                                        "BatchNorm",
                                        "BatchNormGradient"};
  static_assert(kNames.size() == static_cast<size_t>(Op::kBatchNormGradient) + 1);
  return kNames[static_cast<size_t>(op)];
}

const char* NameOf(Function function) {
  static constexpr std::array kNames = {"Cast",
                                        "Add",
                                        "Subtract",
                                        "Multiply",
                                        "Divide",
                                        "Remainder",
                                        "Power",
                                        "Maximum",
                                        "Minimum",
                                        "Negate",
                                        "Abs",
                                        "Sign",
                                        "Equal",
                                        "Less",
                                        "LessEqual",
                                        "Select",
                                        "Exp",
                                        "Log",
                                        "Sqrt",
                                        "Sin",
                                        "Cos",
                                        "Tan",
                                        "Atan",
                                        "Tanh",
                                        "Erf",
                                        "Floor",
                                        "Ceil",
                                        "Round",
                                        "Sigmoid",
                                        "Softplus",
                                        "Silu",
                                        "Gelu",
                                        "GeluTanh",
                                        "Clamp",
                                        "SiluGradient",
                                        "GeluGradient",
                                        "GeluTanhGradient",
                                        "ClampGradient"};
  static_assert(kNames.size() == static_cast<size_t>(Function::kClampGradient) + 1);
  return kNames[static_cast<size_t>(function)];
}

}  // namespace ontrain
