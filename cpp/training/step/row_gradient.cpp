#include "training/step/row_gradient.h"

#include <algorithm>

#include "backend/host.h"
#include "graph/ops.h"

namespace ontrain::training {

RowGradient<Value> RowGradientInput(PlanBuilder& builder, const std::string& name, int64_t count, Shape table) {
  table[0] = count;
  return {builder.Input({Slot::Role::kRowIndices, name, DataType::kInt64, {count}}),
          builder.Input({Slot::Role::kGradientRows, name, DataType::kFloat32, table})};
}

RowGradient<Value> Coalesce(const RowGradient<Value>& gradient, int64_t table_rows) {
  const int64_t count = gradient.indices.size();
  if (count <= 1) return gradient;
  const int64_t kept = std::min(count, table_rows);
  const Value order = TopPositions(gradient.indices, 0, count, /*largest=*/false);
  const Value sorted = Gather(gradient.indices, order, 0);
  const Value is_new = Less(Slice(sorted, 0, 0, count - 1), Slice(sorted, 0, 1, count - 1));
  const Value ranks = PadWithZeros(CumulativeSum(Cast(is_new, DataType::kInt64), 0), {1}, {0});
  // How many indices differ is known only on the run. They fill the result from its end.
  const Value places = ranks - Slice(ranks, 0, count - 1, 1) + static_cast<double>(kept - 1);
  return {Scatter(BroadcastTo(Slice(sorted, 0, 0, 1), {kept}), places, sorted, ScatterMode::kReplace),
          ScatterAdd(Gather(gradient.rows, order, 0), places, 0, kept)};
}

Value OnlyInLastRows(Value rows, Value indices) {
  const int64_t count = indices.size();
  if (count <= 1) return rows;
  const Value comes_again = Equal(Slice(indices, 0, 0, count - 1), Slice(indices, 0, 1, count - 1));
  Shape column(rows.rank(), 1);
  column[0] = count;
  return Select(Reshape(PadWithZeros(comes_again, {0}, {1}), column), FullLike(rows, 0), rows);
}

Plan CompileRowSum(const Shape& table, int64_t first_count, int64_t second_count, PlanLimits limits) {
  PlanBuilder builder(backend::EvaluateOnHost);
  builder.graph().BeginOrigin("the sum of a table's gradients");
  const RowGradient<Value> first = RowGradientInput(builder, "first", first_count, table);
  const RowGradient<Value> second = RowGradientInput(builder, "second", second_count, table);
  const RowGradient<Value> sum =
      Coalesce({Concat({first.indices, second.indices}, 0), Concat({first.rows, second.rows}, 0)}, table[0]);
  const RowGradient<Value> target = RowGradientInput(builder, "sum", sum.indices.size(), table);
  builder.Store(target.indices, sum.indices);
  builder.Store(target.rows, sum.rows);
  return builder.Compile({.limits = std::move(limits)});
}

}  // namespace ontrain::training
