#include <algorithm>

#include "lowering/operators/common.h"
#include "lowering/scope.h"

// Branches are chosen and loops unrolled while lowering, so that a compiled graph has neither.
namespace ontrain::lowering {
namespace {

void LowerIf(Call& call) {
  const onnx::Graph& branch = call.Subgraph(call.ReadInt(0) != 0 ? "then_branch" : "else_branch");
  const std::vector<Operand> results = call.scope().RunSubgraph(call.node(), branch, {}, 0);
  for (size_t i = 0; i < results.size(); ++i) call.Set(i, results[i]);
}

// The iterations of a body whose first outputs are carried to the next, and whose others are collected.
class Iterations {
 public:
  Iterations(Call& call, std::vector<Operand> initial) : call_(call), carried_(std::move(initial)) {
    const size_t outputs = call.Subgraph("body").outputs.size();
    Check(outputs >= carried_.size(), "The body has too few outputs.");
    collected_.resize(outputs - carried_.size());
  }

  [[nodiscard]] const std::vector<Operand>& carried() const { return carried_; }
  [[nodiscard]] size_t collected_count() const { return collected_.size(); }
  [[nodiscard]] int64_t count() const { return count_; }

  void Step(const std::vector<Operand>& inputs) {
    const std::vector<Operand> results = Collect(inputs);
    std::copy_n(results.begin(), carried_.size(), carried_.begin());
    ++count_;
  }

  // Without any iteration, only a trial of the body can tell the shapes of what would have been collected.
  void FinishEmpty(const std::vector<Operand>& inputs) {
    if (count_ == 0 && !collected_.empty()) Collect(inputs);
  }

  [[nodiscard]] Value Stacked(size_t index, int64_t axis, bool reversed) const {
    const Value all = Slice(Stack(collected_[index], axis), axis, 0, count_);
    return reversed ? Flip(all, axis) : all;
  }

 private:
  std::vector<Operand> Collect(const std::vector<Operand>& inputs) {
    Scope& scope = call_.scope();
    scope.job().Spend(std::ssize(inputs) + std::ssize(collected_));
    std::vector<Operand> results = scope.RunSubgraph(call_.node(), call_.Subgraph("body"), inputs, count_);
    for (size_t i = 0; i < collected_.size(); ++i) {
      const Operand& piece = results[carried_.size() + i];
      Check(static_cast<bool>(piece.tensor), "Only tensors can be collected from a body.");
      collected_[i].push_back(piece.tensor);
    }
    return results;
  }

  Call& call_;
  std::vector<Operand> carried_;
  std::vector<std::vector<Value>> collected_;
  int64_t count_ = 0;
};

bool Holds(Value condition) {
  Check(condition && condition.size() == 1, "The condition must have one element.");
  if (!condition.graph().CanEvaluate(condition)) {
    Fail(ErrorCode::kUnsupported, "The number of iterations depends on weights or on data. Export a loop whose length ",
         "follows from the inputs' shapes.");
  }
  return condition.graph().Evaluate(condition).ToInts()[0] != 0;
}

void LowerLoop(Call& call) {
  Graph& graph = call.graph();
  // The condition is carried like the other values, and comes first among them.
  std::vector<Operand> initial = {call.Has(1) ? call.OperandAt(1) : Operand{graph.Scalar(DataType::kBool, 1)}};
  for (size_t input = 2; input < call.operands().size(); ++input) initial.push_back(call.OperandAt(input));
  const size_t carried = initial.size() - 1;
  Iterations loop(call, std::move(initial));
  const auto inputs = [&] {
    std::vector<Operand> operands = loop.carried();
    operands.insert(operands.begin(), Operand{graph.Int(loop.count())});
    return operands;
  };
  const int64_t most = call.Has(0) ? call.ReadInt(0) : INT64_MAX;
  while (loop.count() < most && Holds(loop.carried()[0].tensor)) loop.Step(inputs());
  loop.FinishEmpty(inputs());
  for (size_t i = 0; i < carried; ++i) call.Set(i, loop.carried()[1 + i]);
  for (size_t i = 0; i < loop.collected_count(); ++i) call.Set(carried + i, loop.Stacked(i, 0, false));
}

// An attribute with one number for each of `count` tensors, zero by default.
Shape NumbersFor(const Call& call, std::string_view name, size_t count) {
  Shape numbers = call.Ints(name);
  if (numbers.empty()) numbers.resize(count);
  Check(numbers.size() == count, "Attribute \"", name, "\" must have ", count, " numbers.");
  return numbers;
}

void LowerScan(Call& call) {
  const auto scanned_count = static_cast<size_t>(call.Count("num_scan_inputs"));
  Check(scanned_count <= call.operands().size(), "Attribute \"num_scan_inputs\" exceeds the inputs.");
  const size_t carried = call.operands().size() - scanned_count;
  const Shape input_axes = NumbersFor(call, "scan_input_axes", scanned_count);
  const Shape input_directions = NumbersFor(call, "scan_input_directions", scanned_count);
  std::vector<Value> scanned;
  for (size_t i = 0; i < scanned_count; ++i) {
    const Value x = MoveAxis(call.Input(carried + i), input_axes[i], 0);
    scanned.push_back(input_directions[i] != 0 ? Flip(x, 0) : x);
    Check(x.dim(0) == scanned[0].dim(0), "The scanned inputs differ in length.");
  }

  std::vector<Operand> initial = call.operands();
  initial.resize(carried);
  Iterations scan(call, std::move(initial));
  const auto inputs = [&] {
    std::vector<Operand> operands = scan.carried();
    for (const Value x : scanned) {
      operands.push_back({scan.count() < x.dim(0)
                              ? Pick(x, 0, scan.count())
                              : Full(call.graph(), x.type(), Dimensions(x.shape(), 1, x.rank()), 0)});
    }
    return operands;
  };
  while (scan.count() < scanned[0].dim(0)) scan.Step(inputs());
  scan.FinishEmpty(inputs());

  const Shape output_axes = NumbersFor(call, "scan_output_axes", scan.collected_count());
  const Shape output_directions = NumbersFor(call, "scan_output_directions", scan.collected_count());
  for (size_t i = 0; i < carried; ++i) call.Set(i, scan.carried()[i]);
  for (size_t i = 0; i < scan.collected_count(); ++i) {
    call.Set(carried + i, scan.Stacked(i, output_axes[i], output_directions[i] != 0));
  }
}

constexpr Operator kRows[] = {
    {"If", 1, "c", "else_branch then_branch", LowerIf},
    {"Loop", 1, "ccg*", "body", LowerLoop},
    {"Scan", 9, "g*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions", LowerScan},
};

}  // namespace

Family ControlFlowOperators() { return kRows; }

}  // namespace ontrain::lowering
