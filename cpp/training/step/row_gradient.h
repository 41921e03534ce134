#pragma once

#include <cstdint>
#include <string>

#include "compiler/plan_builder.h"
#include "graph/plan.h"

// The gradient of an embedding table, as only the rows that were looked up.
namespace ontrain::training {

// Stands for zeros, plus each row at its index. `T` is a Value in a graph, or a backend::Handle.
template <typename T>
struct RowGradient {
  // int64 [n], not negative. They may repeat.
  T indices{};
  // [n, ...]
  T rows{};
};

// Adds the two slots of `count` rows of a table of this shape.
RowGradient<Value> RowGradientInput(PlanBuilder& builder, const std::string& name, int64_t count, Shape table);

// The same gradient in no more rows than the table has, with each index's sum in the last row that has that index.
// Any earlier such row is zero.
RowGradient<Value> Coalesce(const RowGradient<Value>& gradient, int64_t table_rows);

// Zeroes the rows whose index comes again. The indices are those of a coalesced gradient.
Value OnlyInLastRows(Value rows, Value indices);

// Its slots are those of two gradients with these numbers of rows, and then those that get their coalesced sum.
Plan CompileRowSum(const Shape& table, int64_t first_count, int64_t second_count, PlanLimits limits);

}  // namespace ontrain::training
