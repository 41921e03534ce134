#include "cpu/kernel.h"

#include <algorithm>

#include "base/error.h"

namespace ontrain::cpu {

Kernel Bind(const Instruction& instruction) {
  const auto is_empty = [](const View& view) { return !view.present() || view.size() == 0; };
  if (std::all_of(instruction.outputs.begin(), instruction.outputs.end(), is_empty)) return {[](const Frame&) {}};
  switch (instruction.op) {
    case Op::kElementwise:
      return BindElementwise(instruction);
    case Op::kAssemble:
      return BindAssemble(instruction);
    case Op::kStore:
      return BindStore(instruction);
    case Op::kReduce:
      return BindReduce(instruction);
    case Op::kCumulativeSum:
      return BindCumulativeSum(instruction);
    case Op::kTopPositions:
      return BindTopPositions(instruction);
    case Op::kGather:
      return BindGather(instruction);
    case Op::kScatterAdd:
      return BindScatterAdd(instruction);
    case Op::kScatter:
      return BindScatter(instruction);
    case Op::kCheckIndices:
      return BindCheckIndices(instruction);
    case Op::kRandomMask:
      return BindRandomMask(instruction);
    case Op::kMatMul:
      return BindMatMul(instruction);
    case Op::kQuantizedMatMul:
      return BindQuantizedMatMul(instruction);
    case Op::kConv:
      return BindConv(instruction);
    case Op::kConvInputGradient:
      return BindConvInputGradient(instruction);
    case Op::kConvFilterGradient:
      return BindConvFilterGradient(instruction);
    case Op::kMaxPool:
      return BindMaxPool(instruction);
    case Op::kMaxPoolGradient:
      return BindMaxPoolGradient(instruction);
    case Op::kSumPool:
      return BindSumPool(instruction);
    case Op::kSumPoolGradient:
      return BindSumPoolGradient(instruction);
    case Op::kSoftmax:
      return BindSoftmax(instruction);
    case Op::kLogSoftmax:
      return BindLogSoftmax(instruction);
    case Op::kSoftmaxGradient:
      return BindSoftmaxGradient(instruction);
    case Op::kCrossEntropy:
      return BindCrossEntropy(instruction);
    case Op::kLayerNorm:
      return BindLayerNorm(instruction);
    case Op::kLayerNormGradient:
      return BindLayerNormGradient(instruction);
    case Op::kBatchNorm:
      return BindBatchNorm(instruction);
    case Op::kBatchNormGradient:
      return BindBatchNormGradient(instruction);
    case Op::kCustom:
    case Op::kCustomGradient:
      return BindCustom(instruction);
    default:
      Fail(ErrorCode::kRuntime, NameOf(instruction.op), " is not an instruction.");
  }
}

}  // namespace ontrain::cpu
