#include "graph/checks.h"

#include "base/error.h"
#include "graph/ops.h"

namespace ontrain {

void RequireFloat(Value x, const char* operation) {
  if (!x.is_float()) Fail(ErrorCode::kUnsupported, operation, " must be float32, not ", NameOf(x.type()), ".");
}

void RequireSameType(Value a, Value b) {
  if (a.type() != b.type()) {
    Fail(ErrorCode::kInvalidArgument, "The operands' types differ: ", NameOf(a.type()), " and ", NameOf(b.type()), ".");
  }
}

void RequireShape(Value x, const Shape& shape, const char* role) {
  if (x.shape() != shape) Fail(ErrorCode::kInvalidArgument, role, " must have shape ", shape, ", not ", x.shape(), ".");
}

Value DenseFloats(Value x, const Shape& shape, const char* role) {
  if (!x) return x;
  RequireFloat(x, role);
  RequireShape(x, shape, role);
  return Contiguous(x);
}

Value DenseIndices(Value indices) {
  if (!IsInteger(indices.type())) {
    Fail(ErrorCode::kInvalidArgument, "Indices must be integers, not ", NameOf(indices.type()), ".");
  }
  return Contiguous(Cast(indices, DataType::kInt64));
}

Region CheckRegion(Region region, const Shape& counts, const Shape& shape) {
  const size_t rank = shape.size();
  bool inside = counts.size() == rank && region.starts.size() == rank && region.steps.size() == rank;
  for (size_t axis = 0; inside && axis < rank; ++axis) {
    const int64_t size = shape[axis];
    const int64_t count = counts[axis];
    int64_t& start = region.starts[axis];
    int64_t& step = region.steps[axis];
    if (count <= 1) step = 1;
    if (count == 0) {
      start = 0;
      continue;
    }
    inside = count > 0 && count <= size && start >= 0 && start < size && step != 0 && step >= -size && step <= size;
    inside = inside && start + ((count - 1) * step) >= 0 && start + ((count - 1) * step) < size;
  }
  if (!inside) {
    Fail(ErrorCode::kInvalidArgument, "A part of shape ", counts, " at ", region.starts, " does not lie within ", shape,
         ".");
  }
  return region;
}

}  // namespace ontrain
