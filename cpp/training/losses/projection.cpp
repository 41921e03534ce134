#include "training/losses/projection.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/ops.h"
#include "training/losses/logits.h"

namespace ontrain::training {

Projection::Projection(Value logits) : logits_(logits) {
  if (FindSteps()) return;
  steps_.clear();
  sources_ = {{logits, true}};
}

bool Projection::FindSteps() {
  std::unordered_set<int> seen;
  const auto add_source = [&](Value value, bool has_rows) {
    if (value && seen.insert(value.id()).second) sources_.push_back({value, has_rows});
  };
  steps_ = {logits_};
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Value step = steps_[i];
    const Node& node = step.node();
    if (step.rank() < 2 || step.dim(-1) != logits_.dim(-1)) return false;
    const bool is_dense = node.op == Op::kMatMul && node.inputs[1].rank() == 2;
    if (is_dense || (node.op == Op::kQuantizedMatMul && !node.As<Quantization>().transposed)) {
      for (const Value& input : node.inputs) add_source(input, &input == node.inputs.data());
    } else if (node.op == Op::kBroadcast && node.inputs[0].size() == node.inputs[0].dim(-1)) {
      add_source(node.inputs[0], false);
    } else if (node.op == Op::kReshape || node.op == Op::kElementwise) {
      for (const Value input : node.inputs) {
        if (seen.insert(input.id()).second) steps_.push_back(input);
      }
    } else {
      return false;
    }
  }
  std::ranges::sort(steps_, {}, &Value::id);
  // Where the hidden size is that of the vocabulary, one value may be needed both as a step and as a source.
  const auto is_step = [&](Value value) { return std::ranges::binary_search(steps_, value.id(), {}, &Value::id); };
  return std::ranges::all_of(steps_, [&](Value step) {
    const Node& node = step.node();
    const bool reads_steps = node.op == Op::kReshape || node.op == Op::kElementwise;
    return std::ranges::all_of(node.inputs, [&](Value input) { return !input || is_step(input) == reads_steps; });
  });
}

Value Projection::Replay(const std::vector<Value>& sources, int64_t rows) const {
  const Shape shape = {rows, logits_.dim(-1)};
  std::unordered_map<int, Value> replayed;
  for (size_t i = 0; i < sources.size(); ++i) replayed[sources_[i].value.id()] = sources[i];
  for (const Value step : steps_) {
    const Node& node = step.node();
    std::vector<Value> inputs;
    for (const Value input : node.inputs) inputs.push_back(input ? replayed.at(input.id()) : input);
    replayed[step.id()] =
        node.is_view()
            ? BroadcastTo(AsMatrix(inputs[0]), shape)
            : step.graph().Add(node.op, node.attributes, std::move(inputs), {{step.type(), shape}}).outputs[0];
  }
  return replayed.at(logits_.id());
}

std::vector<Value> Projection::SourcesAt(Value rows) const {
  std::vector<Value> values;
  for (const auto& [value, has_rows] : sources_) values.push_back(has_rows ? Gather(AsMatrix(value), rows, 0) : value);
  return values;
}

Value Projection::At(Value rows) const { return Replay(SourcesAt(rows), rows.size()); }

void Projection::InChunks(Draft& draft, Value rows, bool gradient,
                          FunctionRef<Value(Value logits, int64_t start)> score) const {
  constexpr int64_t kChunkElements = int64_t{1} << 23;
  constexpr int64_t kFewestRows = 64;
  const int64_t count = rows.size();
  const int64_t chunks = DivideRoundingUp(count, std::max(kFewestRows, kChunkElements / logits_.dim(-1)));
  const int64_t chunk_rows = DivideRoundingUp(count, chunks);
  const std::vector<Value> sources = SourcesAt(rows);
  std::vector<size_t> learning;
  for (size_t i = 0; gradient && i < sources.size(); ++i) {
    if (draft.DependsOnTrainable(sources[i])) learning.push_back(i);
  }

  // For each source that learns: its chunks' gradients or, if it has no rows, their sum.
  std::vector<std::vector<Value>> gradients(learning.size());
  for (int64_t start = 0; start < count; start += chunk_rows) {
    const int64_t size = std::min(chunk_rows, count - start);
    std::vector<Value> chunk;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Value source = sources_[i].has_rows ? Slice(sources[i], 0, start, size) : sources[i];
      // The chunk's gradient ends here. Nor can its logits be those of an earlier call, which would have to be kept.
      chunk.push_back(gradient ? Detach(source) : source);
    }
    const Value logits = Replay(chunk, size);
    const Value of_logits = score(logits, start);
    if (learning.empty()) continue;
    std::vector<Value> wanted;
    for (const size_t i : learning) wanted.push_back(chunk[i]);
    const std::vector<Value> found = draft.GradientsNow(logits, of_logits, std::move(wanted));
    for (size_t i = 0; i < learning.size(); ++i) {
      std::vector<Value>& parts = gradients[i];
      if (parts.empty() || sources_[learning[i]].has_rows) {
        parts.push_back(found[i]);
      } else {
        parts[0] = parts[0] + found[i];
      }
    }
  }
  for (size_t i = 0; i < learning.size(); ++i) {
    const Value whole = gradients[i].size() > 1 ? Concat(gradients[i], 0) : gradients[i][0];
    // As an output, it is computed by the forward half.
    draft.Output("", whole.base());
    draft.Seed(sources[learning[i]], whole);
  }
}

}  // namespace ontrain::training
