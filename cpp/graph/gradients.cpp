#include "graph/gradients.h"

#include "base/error.h"
#include "graph/ops.h"

namespace ontrain {

Value GradientOf(const GradientQuery& query) {
  if (query.node.is_view()) return ViewGradient(query);
  switch (query.node.op) {
    case Op::kElementwise:
      return ElementwiseGradient(query);
    case Op::kAssemble:
      return AssembleGradient(query);
    case Op::kReduce:
    case Op::kCumulativeSum:
      return ReductionGradient(query);
    case Op::kGather:
    case Op::kScatterAdd:
    case Op::kScatter:
      return IndexingGradient(query);
    case Op::kMatMul:
    case Op::kQuantizedMatMul:
      return ProductGradient(query);
    case Op::kConv:
    case Op::kConvInputGradient:
    case Op::kMaxPool:
    case Op::kSumPool:
      return WindowGradient(query);
    case Op::kSoftmax:
    case Op::kLogSoftmax:
    case Op::kCrossEntropy:
    case Op::kLayerNorm:
    case Op::kBatchNorm:
      return LayerGradient(query);
    case Op::kCustom:
      return CustomGradient(query);
    default:
      Fail(ErrorCode::kUnsupported, NameOf(query.node.op), " has no gradient");
  }
}

SplitFactors::SplitFactors(Value factors)
    : zeros(Cast(Equal(factors, FullLike(factors, 0)), DataType::kFloat32)), nonzero(factors + zeros) {}

Value SplitFactors::ProductOfOthers(Value nonzero_product, Value zero_count) const {
  return Select(Equal(zero_count, zeros), nonzero_product / nonzero, FullLike(nonzero, 0));
}

}  // namespace ontrain
